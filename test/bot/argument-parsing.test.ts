import fc from "fast-check";
import { expect, test } from "vitest";
import { parseCapArguments, parsePriceArguments, parseTopUpArguments } from "../../src/domain/plans/argument-parsers";
import { parseUsdInput } from "../../src/lib/usd-input";

const PROPERTY_OPTIONS = { seed: 20240701, numRuns: 1000 };

test.each([
  ["5", 5],
  ["$2,50", 2.5],
  ["“2.50\u00a0USD”", 2.5],
  ["US$ 7", 7],
  [".5", 0.5],
  ["0,125", 0.125],
  ["1,000.00", 1000],
  ["1.000,50", 1000.5],
  ["1\u202f000", 1000],
  ["1,000,000", 1e6],
  ["１０", 10],
])("parseUsdInput parses %s as %d", (input, usd) => {
  expect(parseUsdInput(input)).toBe(usd);
});

test.each([
  ["1,000", "Did you mean 1000 or 1.00?"],
  ["$2.500", "Did you mean 2500 or 2.50?"],
  ["1.875", "Did you mean 1875 or 1.8750?"],
  ...["", "-5", "€5", "5k", "1e3", "0x10", "1,00,000", "1.2.3", "Infinity", "50¢"].map((input) => [
    input,
    "not an amount",
  ]),
  ["1000000001", "more than the limit"],
])("parseUsdInput rejects %j with: %s", (input, expectedMessage) => {
  expect(() => parseUsdInput(input)).toThrow(expectedMessage);
});

test.each([
  ["daily 10", { scope: "all", dailyCapUsd: 10 }],
  ["DAILY 10 usd", { scope: "all", dailyCapUsd: 10 }],
  ["daily:10", { scope: "all", dailyCapUsd: 10 }],
  ["scout $2,50 a day", { scope: "scout", dailyCapUsd: 2.5 }],
  ["a daily 5", { scope: "a", dailyCapUsd: 5 }],
  ["daily 5 a", { scope: "a", dailyCapUsd: 5 }],
  ["bot-7 100 daily", { scope: "bot-7", dailyCapUsd: 100 }],
  ["—daily 2, —monthly 1 000", { scope: "all", dailyCapUsd: 2, monthlyCapUsd: 1000 }],
  ["key: openai monthly none", { scope: "key:openai", monthlyCapUsd: null }],
  ["1$/hour", { scope: "all", hourlyCapUsd: 1 }],
])("parseCapArguments parses %j", (input, expected) => {
  expect(parseCapArguments(input)).toEqual({ action: "caps-adjust", ...expected });
});

test.each([
  "",
  "10",
  "daily",
  "daily 1 2",
  "daily 1 daily 2",
  "daily 2, 50",
  "daily -5",
  "daily –5",
  "yearly 5",
  "x y daily 5",
])("parseCapArguments rejects %j", (input) =>
  expect(() => parseCapArguments(input)).toThrow(/For example|not an amount/),
);

test.each([
  ["5", 5, undefined],
  ["5dollars", 5, undefined],
  ["$ 2,50 for “scout”", 2.5, "scout"],
  ["bot-7 100", 100, "bot-7"],
  ["a 3", 3, "a"],
])("parseTopUpArguments parses %j", (input, amountUsd, scope) => {
  expect(parseTopUpArguments(input)).toEqual({ action: "top-up", amountUsd, scope });
});

test.each([
  ["openai gpt-4o 2.50 10", { modelId: "gpt-4o", inPerMtok: 2.5, outPerMtok: 10 }],
  ["openai “a/b:c”\u200b $2,50 / $100", { modelId: "a/b:c", inPerMtok: 2.5, outPerMtok: 100 }],
  [
    "openai max 1, 2, 0.1 MAX 16,384",
    { modelId: "max", inPerMtok: 1, outPerMtok: 2, cachedInPerMtok: 0.1, maxOutputTokens: 16384 },
  ],
])("parsePriceArguments parses %j", (input, point) => {
  expect(parsePriceArguments(input)).toEqual({ action: "price-set", door: "openai", points: [point] });
});

test("an amount in dollars and cents parses exactly in each locale's format", () => {
  const formattedAmount = fc.record({
    cents: fc.integer({ min: 0, max: 99_999_999_999 }),
    locale: fc.constantFrom("en-US", "de-DE", "fr-FR", "de-CH", "pt-BR", "sv-SE"),
    useGrouping: fc.boolean(),
    template: fc.constantFrom("#", "$#", "# $", "#\u00a0USD", "“#”", " # dollars "),
  });
  fc.assert(
    fc.property(formattedAmount, ({ cents, locale, useGrouping, template }) => {
      const number = (cents / 100).toLocaleString(locale, { minimumFractionDigits: 2, useGrouping });
      const input = template.replace("#", () => number);
      expect([
        parseUsdInput(input),
        parseTopUpArguments(input).amountUsd,
        parseCapArguments(`daily ${input}`).dailyCapUsd,
      ]).toEqual(Array(3).fill(cents / 100));
    }),
    PROPERTY_OPTIONS,
  );
});

test("parseUsdInput either throws invalid_argument or preserves the significant digits of its input", () => {
  const fragments = fc.constantFrom(..."0159.,' $-e", "\u00a0", "000", "usd", "daily ", "scout ", "—", "’", "\n", "😀");
  fc.assert(
    fc.property(fc.stringOf(fragments, { maxLength: 8 }), (input) => {
      let usd;
      try {
        usd = parseUsdInput(input);
      } catch (error) {
        return void expect(error.code).toBe("invalid_argument");
      }
      const getSignificantDigits = (text) => text.replace(/\D/g, "").replace(/^0+|0+$/g, "");
      expect(getSignificantDigits(usd.toExponential().split("e")[0])).toBe(getSignificantDigits(input));
      expect(input).not.toMatch(/[-e—]/);
    }),
    { ...PROPERTY_OPTIONS, numRuns: 5000 },
  );
});
