import { createValidationError } from "./errors";
import { MAX_USD } from "./money";

const CURRENCY_PATTERN = /^(us\$|usd|\$)\s*|\s*(usd|us\$|\$|dollars?|bucks)$/gi;
const DIGIT_GROUPING_PATTERN = /^[1-9]\d{0,2}([,.' ])\d{3}(?:\1\d{3})*(?:(?!\1)[.,](\d+))?$/;

/** Parses a dollar amount such as `5`, `$2,50`, `10 USD` or `1,000.00`. Throws if it is ambiguous, as `1,000` is. */
export function parseUsdInput(input: string, field = "amount"): number {
  const text = input
    .normalize("NFKC")
    .replace(/^[\s"'“”‘’„«»]+|[\s"'“”‘’„«»]+$/g, "")
    .replace(CURRENCY_PATTERN, "");
  const quotedInput = `"${input.trim().slice(0, 40)}"`;

  if (/^[1-9]\d{0,2}[,.]\d{3}$/.test(text)) {
    const decimal = Number(text.replace(",", "."));
    const decimalText = /0$/.test(text) ? decimal.toFixed(2) : `${decimal}0`;
    throw createValidationError(
      field,
      `${quotedInput} could mean two amounts. Did you mean ${text.replace(/\D/, "")} or ${decimalText}?`,
    );
  }

  const groupingMatch = DIGIT_GROUPING_PATTERN.exec(text);
  const ungroupedText = groupingMatch ? text.replaceAll(groupingMatch[1]!, "") : text;
  if (!/^(\d+([.,]\d*)?|[.,]\d+)$/.test(ungroupedText)) {
    throw createValidationError(field, `${quotedInput} is not an amount in US dollars. Write it like 5 or 2.50.`);
  }
  const usd = Number(ungroupedText.replace(",", "."));
  if (usd > MAX_USD) throw createValidationError(field, `${quotedInput} is more than the limit of ${MAX_USD} dollars.`);
  return usd;
}
