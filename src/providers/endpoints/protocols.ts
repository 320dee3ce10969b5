import type { WireFormat } from "../../config/settings-schema";
import type { JsonEdits } from "../../lib/json/json-edits";
import type { ProxyFailure } from "../descriptor";
import { anthropicMessages } from "./anthropic-messages";
import type { Endpoint, FreeEndpoint } from "./endpoint";
import { geminiEmbeddings, setBatchModel } from "./gemini-embeddings";
import { geminiGenerate, replaceRouteModel } from "./gemini-generate";
import { openAiChat } from "./openai-chat";
import { openAiCompaction } from "./openai-compaction";
import { openAiCompletions } from "./openai-completions";
import { openAiEmbeddings } from "./openai-embeddings";
import { openAiImageEdits, openAiImageGenerations } from "./openai-images";
import { openAiResponses } from "./openai-responses";
import { openAiSpeech } from "./openai-speech";
import { openAiTranscriptions } from "./openai-transcriptions";

/** What the endpoints of one wire format have in common. */
export interface Protocol {
  endpoints: readonly Endpoint[];
  freeEndpoints: readonly FreeEndpoint[];
  /** Matches the part of a path before its route, which may be empty. */
  prefixPattern: RegExp;
  /** Set if its servers also speak OpenAI's format, under `/VERSION/openai` and with a bearer key. */
  hasOpenAiPath?: true;
  /** The version prefix that is added if neither the client nor the door's `baseUrl` has one. */
  defaultVersion: string;
  /** Whether some servers of this format have no version prefix. */
  isVersionOptional: boolean;
  /** The query parameter for the page size of the model list, if that list is paginated. */
  pageSizeParameter?: string;
  /** Addresses a request to `modelId`, and returns its route. */
  setModel(edits: JsonEdits, route: string, modelId: string): string;
  /** The provider's own error format, so that its SDKs raise their usual errors. */
  createErrorBody(failure: ProxyFailure): object;
}

const VERSION_PREFIX = /^(?:\/v\d\w*(?=\/))*/;

const ANTHROPIC_ERROR_TYPES: Record<number, string> = {
  400: "invalid_request_error",
  401: "authentication_error",
  402: "billing_error",
  404: "not_found_error",
  413: "request_too_large",
};

const GOOGLE_ERROR_STATUSES: Record<number, string> = {
  400: "INVALID_ARGUMENT",
  401: "UNAUTHENTICATED",
  402: "FAILED_PRECONDITION",
  404: "NOT_FOUND",
  413: "INVALID_ARGUMENT",
  429: "RESOURCE_EXHAUSTED",
  500: "INTERNAL",
};

function setModelInBody(edits: JsonEdits, route: string, modelId: string): string {
  edits.set(["model"], modelId);
  return route;
}

export const PROTOCOLS: Record<WireFormat, Protocol> = {
  openai: {
    endpoints: [
      openAiChat,
      openAiResponses,
      openAiEmbeddings,
      openAiCompaction,
      openAiCompletions,
      openAiImageGenerations,
      openAiImageEdits,
      openAiSpeech,
      openAiTranscriptions,
    ],
    freeEndpoints: [
      { method: "GET", routePattern: /^\/models(?:\/.+)?$/ },
      { method: "POST", routePattern: /^\/responses\/input_tokens$/, bodyEndpoint: openAiResponses },
      { method: "GET", routePattern: /^\/responses\/(resp_[\w-]+)$/ },
      { method: "POST", routePattern: /^\/moderations$/, isFreeAt: (provider) => provider.hasFreeModerations ?? false },
    ],
    prefixPattern: /^(?:\/(?:openai|api|v\d\w*)(?=\/)){0,4}/,
    defaultVersion: "v1",
    isVersionOptional: true,
    setModel: setModelInBody,
    createErrorBody({ status, code, message, retryable }) {
      const refusalType = retryable ? "rate_limit_error" : "insufficient_quota";
      const errorType = status >= 500 ? "server_error" : "invalid_request_error";
      return { error: { message, type: status === 429 ? refusalType : errorType, param: null, code } };
    },
  },

  anthropic: {
    endpoints: [anthropicMessages],
    freeEndpoints: [
      { method: "GET", routePattern: /^\/models(?:\/[^/]+)?$/ },
      { method: "POST", routePattern: /^\/messages\/count_tokens$/, bodyEndpoint: anthropicMessages },
    ],
    prefixPattern: VERSION_PREFIX,
    defaultVersion: "v1",
    isVersionOptional: false,
    pageSizeParameter: "limit",
    setModel: setModelInBody,
    createErrorBody({ status, message, retryable }) {
      const refusalType = retryable ? "rate_limit_error" : "billing_error";
      const type = status === 429 ? refusalType : ANTHROPIC_ERROR_TYPES[status] ?? "api_error";
      return { type: "error", error: { type, message } };
    },
  },

  gemini: {
    endpoints: [geminiGenerate, geminiEmbeddings],
    freeEndpoints: [
      { method: "GET", routePattern: /^\/models(?:\/[^/:]+)?$/ },
      { method: "POST", routePattern: /^\/models\/[^/:]+:countTokens$/ },
    ],
    prefixPattern: VERSION_PREFIX,
    hasOpenAiPath: true,
    defaultVersion: "v1beta",
    isVersionOptional: false,
    pageSizeParameter: "pageSize",
    setModel(edits, route, modelId) {
      setBatchModel(edits, modelId);
      return replaceRouteModel(decodeURIComponent(route), modelId);
    },
    createErrorBody: ({ status, message }) => ({
      error: { code: status, message, status: GOOGLE_ERROR_STATUSES[status] ?? "UNAVAILABLE" },
    }),
  },
};
