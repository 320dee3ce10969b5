import { setImmediate } from "node:timers/promises";
import { createBadFieldError, JsonNode, type StepRunner } from "../json/json-node";
import { framePartsStrictly, parseBoundary, type PartFrame } from "./multipart-framing";

const PARSED_BYTES_PER_YIELD = 128 * 1024;
/** Only the size of a longer value affects cost, so the rest of it is not decoded. */
const MAX_VALUE_BYTES = 2048;
/** These stay strings even if they look like numbers. */
const IDENTIFIER_FIELDS = ["model", "user"];
const JSON_LITERAL_PATTERN = /^(true|false|(0|[1-9]\d{0,8})(\.\d{1,9})?)$/;

/** `image[]` and `chunking_strategy[type]` belong to the fields `image` and `chunking_strategy`. */
const getFieldName = (partName: string): string => partName.replace(/\[.*/, "");

function validateNames(parts: PartFrame[], fileFields: ReadonlySet<string>): void {
  for (const [index, { name, hasFileName }] of parts.entries()) {
    const field = getFieldName(name);
    const isRepeated = parts.slice(0, index).some(({ name: earlierName }) => {
      if (earlierName === name) return !name.endsWith("[]");
      const isSameField = getFieldName(earlierName).toLowerCase() === field.toLowerCase();
      return isSameField && !(earlierName.startsWith(`${field}[`) && name !== field);
    });
    if (isRepeated) throw createBadFieldError(field, "is given more than once");
    if (field === "_charset_") throw createBadFieldError(field, "must be left out, since every field is read as UTF-8");
    // A server ignores a file in the place of a value, and then applies its default.
    if (hasFileName && !fileFields.has(field)) throw createBadFieldError(field, "must be a value, not a file");
  }
}

/** Resolves with the name and value of each part that is not a file. */
async function parseValues(
  bytes: Buffer,
  boundary: string,
  parts: PartFrame[],
  fileFields: ReadonlySet<string>,
  runStep: StepRunner,
): Promise<[name: string, value: string][]> {
  const values: [string, string][] = [];
  const { Busboy } = await import("@fastify/busboy");
  const parser = new Busboy({
    headers: { "content-type": `multipart/form-data; boundary="${boundary}"` },
    limits: { fieldSize: MAX_VALUE_BYTES },
    isPartAFile: (name) => fileFields.has(getFieldName(name ?? "")),
  });
  parser.on("field", (name, value) => values.push([name, value])).on("file", (_name, file) => file.resume());
  let failure: Error | undefined;
  parser.on("error", (error: Error) => (failure = error));

  // Busboy omits `finish` for some chunk sizes. It has processed a chunk by the next turn, so nothing waits for that event.
  for (const [index, { start }] of parts.entries()) {
    const end = parts[index + 1]?.start ?? bytes.length;
    for (let offset = start; offset < end; offset += PARSED_BYTES_PER_YIELD) {
      await runStep(() => parser.write(bytes.subarray(offset, Math.min(end, offset + PARSED_BYTES_PER_YIELD))));
      await setImmediate();
    }
  }
  if (failure) throw createBadFieldError("body", `is not valid multipart/form-data: ${failure.message}`);
  return values;
}

/** Numbers and booleans get their JSON types. The values of `name[]` or `name[key]` become a list. */
function convertToJson(values: [name: string, value: string][]): Buffer {
  const fields = new Map<string, unknown>();
  for (const [name, text] of values) {
    const field = getFieldName(name);
    const value: unknown =
      !IDENTIFIER_FIELDS.includes(field) && JSON_LITERAL_PATTERN.test(text) ? JSON.parse(text) : text;
    fields.set(field, name === field ? value : [...((fields.get(field) as unknown[] | undefined) ?? []), value]);
  }
  return Buffer.from(JSON.stringify(Object.fromEntries(fields)));
}

/** A `multipart/form-data` body. Its files are views of `bytes`, not copies. */
export class MultipartForm {
  private constructor(
    readonly bytes: Buffer,
    private readonly boundary: string,
    private readonly parts: PartFrame[],
    /** The parts that are not files, as a JSON object. */
    readonly values: JsonNode,
  ) {}

  /**
   * Rejects with `bad_request` unless the body is well formed, and has files only under the names in `fileFields`.
   * `runStep` runs each slice of the work.
   */
  static async parse(
    bytes: Buffer,
    contentType: string,
    fileFields: ReadonlySet<string>,
    runStep: StepRunner,
  ): Promise<MultipartForm> {
    const boundary = parseBoundary(contentType);
    const parts = await framePartsStrictly(bytes, boundary, runStep);
    if (parts.length === 0) throw createBadFieldError("body", "has no multipart parts");
    validateNames(parts, fileFields);
    const values = await parseValues(bytes, boundary, parts, fileFields, runStep);
    const valueCount = parts.filter(({ name }) => !fileFields.has(getFieldName(name))).length;
    if (values.length !== valueCount)
      throw createBadFieldError("body", `has ${valueCount} multipart values, of which ${values.length} can be read`);
    return new MultipartForm(bytes, boundary, parts, await JsonNode.parseObject(convertToJson(values)));
  }

  /** The content of each part of `field`, in full. */
  listContents(field: string): Buffer[] {
    return this.parts
      .filter(({ name }) => getFieldName(name) === field)
      .map(({ contentStart, contentEnd }) => this.bytes.subarray(contentStart, contentEnd));
  }

  /** Returns the chunks of a body in which `field` has `value`, and all other bytes are unchanged. */
  replaceValue(field: string, value: string): Buffer[] {
    const { bytes, boundary } = this;
    const part = this.parts.find(({ name }) => name === field);
    if (part) return [bytes.subarray(0, part.contentStart), Buffer.from(value), bytes.subarray(part.contentEnd)];
    return [Buffer.from(`--${boundary}\r\nContent-Disposition: form-data; name="${field}"\r\n\r\n${value}\r\n`), bytes];
  }
}
