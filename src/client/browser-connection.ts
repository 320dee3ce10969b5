import { type ApiRequest, BaseConnection, parseResponse, serializeBody } from "./base-connection";

const TIMEOUT_MS = 30_000;

/** Sends requests with `fetch`, authenticated by the session cookie. It does not retry, so that an outage shows at once. */
export class BrowserConnection extends BaseConnection {
  async send<ResponseBody>(request: ApiRequest & { timeoutMs?: number }): Promise<ResponseBody> {
    const { method, headers, body, timeoutMs = TIMEOUT_MS } = request;
    const { response, text } = await fetch(this.buildUrl(request), {
      method,
      headers: { ...headers, ...(body && { "content-type": "application/json" }) },
      body: serializeBody(body),
      signal: request.signal ?? AbortSignal.timeout(timeoutMs),
    })
      .then(async (response) => ({ response, text: await response.text() }))
      .catch((error: Error) => this.throwNetworkError(error, request));
    if (response.status === 204) return undefined as ResponseBody;
    return parseResponse(response.status, response.headers.get("content-type"), text);
  }
}
