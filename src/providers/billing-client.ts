import { z } from "zod";
import { SECOND_MS } from "../lib/clock";
import { getFirstIssue, PurserError } from "../lib/errors";
import { HttpRequestError, type HttpResponse, sendHttpRequest } from "../lib/http-client";

type QueryParameters = Record<string, string>;

const TIMEOUT_MS = 30 * SECOND_MS;
// A month of daily totals is a few kilobytes.
const MAX_BODY_BYTES = 1024 * 1024;
// Enough for the whole reconciliation period at one day per page.
const MAX_PAGES = 50;
const NOT_FOUND_STATUSES = [400, 404];
const AUTH_FAILURE_STATUSES = [401, 403];

const createBillingError = (path: string, problem: string): PurserError =>
  new PurserError("upstream_failed", `GET ${path} ${problem}`);

function parseResponse<Schema extends z.ZodTypeAny>(
  path: string,
  { status, body }: HttpResponse,
  schema: Schema,
): z.output<Schema> {
  if (status !== 200) {
    const hint = AUTH_FAILURE_STATUSES.includes(status) ? ": the key is invalid or lacks permission to read costs" : "";
    throw createBillingError(path, `returned status ${status}${hint}`);
  }
  let json: unknown;
  try {
    json = JSON.parse(body.toString());
  } catch {
    throw createBillingError(path, "returned a body that is not JSON");
  }
  const result = schema.safeParse(json);
  if (result.success) return result.data;
  const issue = getFirstIssue(result.error);
  throw createBillingError(path, `returned an invalid response (${issue.path.join(".") || "body"}: ${issue.problem})`);
}

/**
 * Reads validated JSON from a door's `baseUrl`, and rejects with `upstream_failed`. It follows no redirect and quotes
 * no response body, so the key in `headers` reaches neither another host nor the log.
 */
export class BillingClient {
  constructor(
    private readonly baseUrl: string,
    private readonly headers: Record<string, string>,
    private readonly signal: AbortSignal,
  ) {}

  async getJson<Schema extends z.ZodTypeAny>(
    path: string,
    query: QueryParameters,
    schema: Schema,
  ): Promise<z.output<Schema>> {
    return parseResponse(path, await this.sendRequest(path, query), schema);
  }

  /** Like `getJson`, but returns undefined for status 400 or 404. */
  async findJson<Schema extends z.ZodTypeAny>(
    path: string,
    query: QueryParameters,
    schema: Schema,
  ): Promise<z.output<Schema> | undefined> {
    const response = await this.sendRequest(path, query);
    return NOT_FOUND_STATUSES.includes(response.status) ? undefined : parseResponse(path, response, schema);
  }

  /** Returns the `data` items of every page, passing each `next_page` as `page` while `has_more` is true. */
  async getAllPages<Schema extends z.ZodTypeAny>(
    path: string,
    query: QueryParameters,
    itemSchema: Schema,
  ): Promise<z.output<Schema>[]> {
    const pageSchema = z.object({
      data: z.array(itemSchema),
      has_more: z.boolean().nullish(),
      next_page: z.string().nullish(),
    });
    const pages: z.output<Schema>[][] = [];
    let pageQuery = query;
    while (pages.length < MAX_PAGES) {
      const { data, has_more, next_page } = await this.getJson(path, pageQuery, pageSchema);
      pages.push(data);
      if (!has_more) return pages.flat();
      if (!next_page) throw createBillingError(path, "returned has_more without next_page");
      pageQuery = { ...query, page: next_page };
    }
    throw createBillingError(path, `returned more than ${MAX_PAGES} pages`);
  }

  private async sendRequest(path: string, query: QueryParameters): Promise<HttpResponse> {
    const url = new URL(this.baseUrl.replace(/\/v1$/, "") + path);
    url.search = new URLSearchParams(query).toString();
    const { headers, signal } = this;
    try {
      return await sendHttpRequest(url.href, { headers, signal, timeoutMs: TIMEOUT_MS, maxBodyBytes: MAX_BODY_BYTES });
    } catch (error) {
      throw error instanceof HttpRequestError ? createBillingError(path, `failed (${error.reason})`) : error;
    }
  }
}
