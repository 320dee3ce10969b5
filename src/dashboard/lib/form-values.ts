import { parseUsdInput } from "../../lib/usd-input";

export const readText = (form: FormData, name: string): string => String(form.get(name) ?? "").trim();

/** Returns the non-empty, trimmed parts of a field. */
export const readList = (form: FormData, name: string, separator: RegExp): string[] =>
  readText(form, name)
    .split(separator)
    .map((part) => part.trim())
    .filter(Boolean);

/** Returns null for an empty field. `label` names the field in a validation error. */
export function readUsd(form: FormData, name: string, label: string): number | null {
  const text = readText(form, name);
  return text === "" ? null : parseUsdInput(text, label);
}

/** Formats an amount so that `readUsd` accepts it. It rejects `1.250`, which could also mean 1250. */
export const formatUsdInput = (usd: number | null | undefined): string =>
  usd == null
    ? ""
    : usd
        .toFixed(9)
        .replace(/\.?0+$/, "")
        .replace(/\.\d{3}$|\.\d$/, "$&0");
