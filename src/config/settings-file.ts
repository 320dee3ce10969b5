import { type Document, isNode, LineCounter, parseDocument } from "yaml";
import { getErrorMessage, getFirstIssue, PurserError } from "../lib/errors";
import { readTextFile, writePrivateFile } from "./home";
import { createFileSettingsSchema, type FileSettings, type ProviderCatalog } from "./settings-schema";

/** The character offset of the node at `path`, or of its nearest ancestor that exists. */
function findNodeOffset(document: Document, path: (string | number)[]): number {
  const node = document.getIn(path, true);
  if (isNode(node) && node.range) return node.range[0];
  return path.length === 0 ? 0 : findNodeOffset(document, path.slice(0, -1));
}

export function readSettingsFile(file: string, providers: ProviderCatalog): FileSettings {
  const lineCounter = new LineCounter();
  const document = parseDocument(readTextFile(file), { lineCounter, prettyErrors: false, merge: true });
  const createSettingError = (offset: number, problem: string): PurserError =>
    new PurserError("bad_setting", `${file} line ${lineCounter.linePos(offset).line || 1}: ${problem}.`);

  const [syntaxError] = document.errors;
  if (syntaxError) throw createSettingError(syntaxError.pos[0], syntaxError.message);

  let rawSettings: unknown;
  try {
    // A null value, such as a section whose entries are commented out, selects the default.
    rawSettings = document.toJS({ reviver: (_key, value) => value ?? undefined });
  } catch (error) {
    throw createSettingError(0, getErrorMessage(error));
  }

  const parsed = createFileSettingsSchema(providers).safeParse(rawSettings ?? {});
  if (parsed.success) return parsed.data;
  const { path, problem } = getFirstIssue(parsed.error);
  if (path.length === 0)
    throw createSettingError(0, "expected lines of the form `name: value`, in a file saved as UTF-8");
  throw createSettingError(findNodeOffset(document, path), `${path.join(".")}: ${problem}`);
}

/** Sets one top-level key, and preserves comments. */
export function updateSettingsFile(file: string, key: keyof FileSettings, value: unknown): void {
  const document: Document = parseDocument(readTextFile(file));
  document.set(key, value);
  writePrivateFile(file, document.toString());
}
