import { isModelAllowed } from "../domain/spend/allowed-models";
import { PurserError } from "../lib/errors";
import type { ForwardOptions } from "./forwarder";
import type { AuthenticatedRequest } from "./metered-request";
import type { CapturedResponse, RelayResult } from "./relay";
import type { Target } from "./target";

/** Its group is the id of one model. */
export const MODELS_ROUTE_PATTERN = /^\/models(?:\/(.+))?$/;

const MAX_LIST_BYTES = 4 * 1024 * 1024;
const MAX_PAGE_SIZE = "1000";
/** They describe the unfiltered body. */
const DROPPED_HEADERS = ["etag", "content-md5", "digest"];

type JsonObject = Record<string, unknown>;

/** OpenAI and Anthropic have `id`, Codex's list has `slug`, and Gemini has `name`. Gemini's ids have a prefix. */
function getEntryId(entry: JsonObject | null): string {
  return String(entry?.id ?? entry?.slug ?? entry?.name).replace(/^models\//, "");
}

/** The list is the document itself, or its `data` or `models`. */
function filterDocument(document: unknown, patterns: readonly string[]): unknown {
  if (Array.isArray(document)) return document.filter((entry) => isModelAllowed(patterns, getEntryId(entry)));
  if (typeof document !== "object" || document === null) return document;
  const page = document as JsonObject;
  for (const field of ["data", "models"]) page[field] = filterDocument(page[field], patterns);
  // While there is another page, `last_id` is the cursor to it.
  if ("first_id" in page && Array.isArray(page.data)) {
    page.first_id = page.data[0]?.id ?? null;
    if (!page.has_more) page.last_id = page.data.at(-1)?.id ?? null;
  }
  return page;
}

/** Returns undefined if the body is not a complete JSON document. */
function filterResponse(
  { status, headers, body }: CapturedResponse,
  patterns: readonly string[],
): CapturedResponse | undefined {
  try {
    return {
      status,
      headers: headers.filter((_, index) => !DROPPED_HEADERS.includes(headers[index - (index % 2)]!)),
      body: Buffer.from(JSON.stringify(filterDocument(JSON.parse(body.toString()), patterns))),
    };
  } catch (error) {
    if (error instanceof SyntaxError) return undefined;
    throw error;
  }
}

/** An SDK stops at the first empty page, so a paginated list is requested in one page. */
function buildListQuery({ protocol: { pageSizeParameter }, query }: Target): string {
  if (pageSizeParameter === undefined) return query;
  const parameters = new URLSearchParams(query);
  parameters.set(pageSizeParameter, MAX_PAGE_SIZE);
  return `?${parameters.toString()}`;
}

/** Forwards a request that matches `MODELS_ROUTE_PATTERN`, and hides every model that `patterns` do not allow. */
export async function forwardModelRequest(
  { agent, target, decodedRoute, forwarder }: AuthenticatedRequest,
  options: ForwardOptions,
  patterns: readonly string[],
): Promise<RelayResult> {
  const modelId = MODELS_ROUTE_PATTERN.exec(decodedRoute)![1];
  if (modelId !== undefined) {
    if (isModelAllowed(patterns, modelId)) return forwarder.forward(options);
    throw new PurserError("not_found", `The model "${modelId}" is not one of the allowed models of agent ${agent}.`);
  }
  const result = await forwarder.forward({
    ...options,
    query: buildListQuery(target),
    maxCapturedBytes: MAX_LIST_BYTES,
  });
  if (!result.capturedResponse) return result;
  const capturedResponse = filterResponse(result.capturedResponse, patterns);
  const failure = capturedResponse
    ? undefined
    : `sent a model list that is not JSON of at most ${MAX_LIST_BYTES} bytes`;
  return { ...result, capturedResponse, failure };
}
