import { Api, GrammyError, HttpError, type RawApi } from "grammy";
import type { UserFromGetMe } from "grammy/types";
import { TELEGRAM_API_ROOT, type TelegramSettings } from "../../src/config/environment";
import { SECOND_MS } from "../../src/lib/clock";
import { getErrorMessage } from "../../src/lib/errors";
import { redactSecrets } from "../../src/lib/logger";
import { createOutboundAgent, PROXY_ERROR_PREFIX } from "../../src/lib/outbound-connector";
import { withTimeout } from "../../src/lib/timeout";

const REQUEST_TIMEOUT_MS = 15 * SECOND_MS;
const CONNECT_ERROR_CODES = ["ECONNREFUSED", "ENOTFOUND", "EAI_AGAIN", "UND_ERR_CONNECT_TIMEOUT"];

/** A group was upgraded to a supergroup, which has a new chat id. */
export interface ChatMigration {
  fromChatId: number;
  toChatId: number;
}

/** Telegram responded with a 4xx status, so the request had no effect. */
export class TelegramApiError extends Error {
  readonly status: number;
  readonly description: string;
  readonly retryAfterMs: number;
  readonly migration?: ChatMigration;

  constructor({ error_code, description = "", parameters, payload }: GrammyError) {
    super(`Telegram answered ${error_code}: ${description}.`);
    this.status = error_code;
    this.description = description.replace(/^(Bad Request|Forbidden|Conflict): /, "");
    this.retryAfterMs = (parameters.retry_after ?? (error_code === 429 ? 1 : 0)) * SECOND_MS;
    const toChatId = parameters.migrate_to_chat_id;
    if (toChatId !== undefined) this.migration = { fromChatId: Number(payload.chat_id), toChatId };
  }
}

/** A network failure, timeout or 5xx response. If `mayHaveBeenSent`, the request may have taken effect. */
export class TelegramNetworkError extends Error {
  constructor(
    reason: string,
    readonly mayHaveBeenSent: boolean,
  ) {
    super(`Telegram did not answer (${reason}).`);
  }
}

export function isTelegramError(error: unknown): error is TelegramApiError | TelegramNetworkError {
  return error instanceof TelegramApiError || error instanceof TelegramNetworkError;
}

/** Whether a retry of the same request would fail too. Rate limits, token errors and network errors are transient. */
export function isPermanentError(error: unknown): error is TelegramApiError {
  return error instanceof TelegramApiError && (error.status === 400 || error.status === 403);
}

/** Telegram responds with 401 to a revoked token, and with 404 to a malformed one. */
export function isInvalidTokenError(error: unknown): boolean {
  return error instanceof TelegramApiError && (error.status === 401 || error.status === 404);
}

type Payload<Method extends keyof RawApi> = Method extends "getMe" ? object : Parameters<RawApi[Method]>[0];
type Result<Method extends keyof RawApi> = Awaited<ReturnType<RawApi[Method]>>;

interface CallOptions {
  signal?: AbortSignal;
  /** Added to `REQUEST_TIMEOUT_MS`, for a long poll. */
  extraTimeoutMs?: number;
}

/** Wraps grammY's client with a timeout for each request, and with errors that omit the token and the payload. */
export class BotApi {
  /** Set by the first successful `fetchBotUser`. */
  botUser?: UserFromGetMe;
  private readonly rawApi: RawApi;

  constructor(
    private readonly settings: TelegramSettings,
    private readonly defaultSignal: AbortSignal = new AbortController().signal,
  ) {
    const { token, apiRoot = TELEGRAM_API_ROOT } = settings;
    this.rawApi = new Api(token, { apiRoot, baseFetchConfig: { agent: createOutboundAgent(apiRoot) } }).raw;
  }

  async fetchBotUser(signal?: AbortSignal): Promise<UserFromGetMe> {
    return (this.botUser = await this.callMethod("getMe", {}, { signal }));
  }

  /** Makes one attempt. Rejects with `TelegramApiError` or `TelegramNetworkError`. */
  async callMethod<Method extends keyof RawApi>(
    method: Method,
    payload: Payload<Method>,
    { signal = this.defaultSignal, extraTimeoutMs = 0 }: CallOptions = {},
  ): Promise<Result<Method>> {
    if (signal.aborted) throw new TelegramNetworkError("Purser is stopping", false);
    const sendRequest = this.rawApi[method] as (payload: unknown, signal: unknown) => Promise<Result<Method>>;
    try {
      return await withTimeout(REQUEST_TIMEOUT_MS + extraTimeoutMs, signal, (timeoutSignal) =>
        sendRequest(payload, timeoutSignal),
      );
    } catch (error) {
      if (error instanceof GrammyError && error.error_code >= 400 && error.error_code < 500)
        throw new TelegramApiError(error);
      const cause = (error instanceof HttpError ? error.error : error) as NodeJS.ErrnoException & { type?: string };
      const reason = cause.type === "invalid-json" ? "its reply was not JSON" : cause.code ?? getErrorMessage(cause);
      const redactedReason = redactSecrets(String(reason), [this.settings.token]);
      const isConnectError = CONNECT_ERROR_CODES.includes(reason) || redactedReason.startsWith(PROXY_ERROR_PREFIX);
      throw new TelegramNetworkError(redactedReason, !isConnectError);
    }
  }

  /** For a best-effort request. Resolves with undefined if Telegram rejects it or is unreachable. */
  async tryCallMethod<Method extends keyof RawApi>(
    method: Method,
    payload: Payload<Method>,
    options?: CallOptions,
  ): Promise<Result<Method> | undefined> {
    try {
      return await this.callMethod(method, payload, options);
    } catch (error) {
      if (isTelegramError(error)) return undefined;
      throw error;
    }
  }
}
