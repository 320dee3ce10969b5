// Multipart parsers recover from irregular input in different ways, and none reports that it did. So a body is accepted
// only in the strict form that HTTP clients produce, which every parser reads alike.
import { setImmediate } from "node:timers/promises";
import { PurserError } from "../errors";
import { createBadFieldError, type StepRunner } from "../json/json-node";

/** The byte offsets of one part. `start` is that of its delimiter. */
export interface PartFrame {
  name: string;
  hasFileName: boolean;
  start: number;
  contentStart: number;
  contentEnd: number;
}

const MAX_PARTS = 256;
const MAX_HEADER_BYTES = 4096;
const SEARCH_BYTES_PER_STEP = 512 * 1024;
const CRLF = "\r\n";

const CONTENT_TYPE_PATTERN =
  /^multipart\/form-data(?:; *charset=utf-8)?; *boundary=(?:"([\w'()+,./:=?*-]{1,70})"|([\w'+./=*-]{1,70}))(?:; *charset=utf-8)?$/i;
const DISPOSITION_PATTERN =
  /^content-disposition: *form-data; *name=(?:"([\w.[\]-]{1,100})"|([\w.-]{1,100}))((?:; *filename=(?:"(?:[^"\\\r\n]|\\.)*"|[\w.+-]+))?(?:; *filename\*=[\w'%.!~*()+-]+)?)$/i;
const SECOND_NAME_PATTERN = /;\s*name\b/i;
const HEADER_PATTERN = /^([\w-]+):[ \t]*([\x20-\x7e]*)$/;
const IDENTITY_ENCODING_PATTERN = /^(binary|[78]bit)$/i;
const OTHER_CHARSET_PATTERN = /charset(?!="?(utf-8|us-ascii)"?$)/i;

export const isMultipartType = (contentType = ""): boolean => /^multipart\//i.test(contentType);

export function parseBoundary(contentType: string): string {
  const [, quoted, plain] = CONTENT_TYPE_PATTERN.exec(contentType) ?? [];
  const boundary = quoted ?? plain;
  if (boundary !== undefined) return boundary;
  throw createBadFieldError("content-type", "must be multipart/form-data with one boundary of 1 to 70 characters");
}

/** Finds every occurrence, since some parsers also accept a delimiter that does not follow a CRLF. */
async function findDelimiterOffsets(bytes: Buffer, delimiter: string, runStep: StepRunner): Promise<number[]> {
  const offsets: number[] = [];
  for (let start = 0; start < bytes.length; start += SEARCH_BYTES_PER_STEP) {
    const window = bytes.subarray(start, start + SEARCH_BYTES_PER_STEP + delimiter.length - 1);
    const hasTooManyParts = await runStep(() => {
      for (let index = -1; (index = window.indexOf(delimiter, index + 1, "latin1")) !== -1; )
        if (offsets.push(start + index) > MAX_PARTS + 1) return true;
      return false;
    });
    if (hasTooManyParts) throw new PurserError("too_large", `body: has more than ${MAX_PARTS} multipart parts`);
    await setImmediate();
  }
  return offsets;
}

function parsePartHeaders(lines: string[], partNumber: number): Pick<PartFrame, "name" | "hasFileName"> {
  const dispositions = lines.filter((line) => /^content-disposition:/i.test(line));
  const [, quoted, plain, fileParameters = ""] = DISPOSITION_PATTERN.exec(dispositions[0] ?? "") ?? [];
  const name = quoted ?? plain;
  if (name === undefined || dispositions.length > 1 || SECOND_NAME_PATTERN.test(fileParameters)) {
    const problem = `part ${partNumber} must have one header Content-Disposition: form-data, with one plain name`;
    throw createBadFieldError("body", problem);
  }
  const hasFileName = fileParameters !== "";
  for (const line of lines.filter((other) => other !== dispositions[0])) {
    const [, header, value = ""] = HEADER_PATTERN.exec(line) ?? [];
    if (header === undefined) throw createBadFieldError(name, "has a malformed part header");
    if (/encoding$/i.test(header) && !IDENTITY_ENCODING_PATTERN.test(value))
      throw createBadFieldError(name, `must not be encoded, but has ${header}: ${value}`);
    if (/^content-type$/i.test(header) && (isMultipartType(value) || OTHER_CHARSET_PATTERN.test(value)))
      throw createBadFieldError(name, `must be a file or UTF-8 text, but has ${header}: ${value}`);
  }
  return { name, hasFileName };
}

/** Returns the parts of `bytes`. Throws `bad_request` for a body that two parsers could split or name differently. */
export async function framePartsStrictly(bytes: Buffer, boundary: string, runStep: StepRunner): Promise<PartFrame[]> {
  const delimiter = `--${boundary}`;
  const offsets = await findDelimiterOffsets(bytes, delimiter, runStep);
  const readText = (start: number, length: number): string => bytes.toString("latin1", start, start + length);
  if (offsets[0] !== 0) throw createBadFieldError("body", `must begin with the multipart delimiter ${delimiter}`);
  if (!/^--(\r?\n){0,2}$/.test(readText(offsets.at(-1)! + delimiter.length, 7))) {
    const problem = `must end with the closing multipart delimiter ${delimiter}--. It has ${bytes.length} bytes, and may be truncated`;
    throw createBadFieldError("body", problem);
  }

  return offsets.slice(0, -1).map((start, index) => {
    const headerStart = start + delimiter.length + CRLF.length;
    const contentEnd = offsets[index + 1]! - CRLF.length;
    if (readText(start + delimiter.length, CRLF.length) !== CRLF || readText(contentEnd, CRLF.length) !== CRLF)
      throw createBadFieldError("body", `part ${index + 1} contains the boundary, or its lines do not end in CRLF`);
    const head = readText(headerStart, Math.min(MAX_HEADER_BYTES, contentEnd - headerStart));
    const headerLength = head.indexOf(CRLF + CRLF);
    if (headerLength === -1)
      throw createBadFieldError("body", `the headers of part ${index + 1} must end within ${MAX_HEADER_BYTES} bytes`);
    const headers = parsePartHeaders(head.slice(0, headerLength).split(CRLF), index + 1);
    return { ...headers, start, contentStart: headerStart + headerLength + 2 * CRLF.length, contentEnd };
  });
}
