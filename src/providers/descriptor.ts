import type { AuthScheme, FileSettings, WireFormat } from "../config/settings-schema";
import type { BillingUnit } from "../contracts/billing-units";
import type { JsonObject } from "../lib/json/json-value";
import type { BillingApi } from "./billing-api";

/** A refusal or error of Purser's own, to be sent in a provider's error format. */
export interface ProxyFailure {
  status: number;
  /** A refusal's reason, or an error's code. */
  code: string;
  message: string;
  retryable: boolean;
}

/** The environment variables that point a provider's SDKs at a door. */
export interface SdkSettings {
  label: string;
  baseUrlVariable: string;
  keyVariable: string;
  /** What the SDK expects its base URL to end in. */
  baseUrlSuffix: string;
}

/** A public price list that a provider publishes for its own models. */
export interface ProviderPriceFeed {
  format: FileSettings["priceFeeds"][number]["format"];
  url: string;
  /** Matches the ids of models for which a listed price of 0 means free. */
  freeModelPattern?: RegExp;
}

export interface StatedCost {
  usd: number;
  /** Whether the cost beyond that of the tokens is a fee, rather than a higher rate. */
  includesFee?: boolean;
}

/** Paths are lists of member names. */
export interface UsageFields {
  /** The member of a chat chunk that contains `usage` and `error`, if the chunk itself does not. */
  container?: string;
  /** The path in `usage` of the cached part of the input. */
  cachedInputTokens?: readonly string[];
  /** Reads the charge for the whole call from `usage`. */
  readStatedCost?(usage: JsonObject): StatedCost | undefined;
}

/** Everything that is particular to one provider. Each file of `descriptors/` exports one as `descriptor`. */
export interface ProviderDescriptor {
  /** Also the name of its built-in door. */
  name: string;
  displayName: string;
  wire: WireFormat;
  /** Without one, the provider has no built-in door. */
  baseUrl?: string;
  /** The hosts that identify it, besides that of `baseUrl`. */
  hosts?: readonly string[];
  /** Default: that of its wire format. */
  auth?: AuthScheme;
  /** The path under which it serves its wire format, if that is not the root. */
  pathPrefix?: string;
  /** Its name in price lists. Default: `name`. */
  priceListName?: string;
  /** Default: those of its wire format's own provider. */
  sdk?: SdkSettings;
  /** The routes that it serves without a version prefix. */
  unversionedRoutes?: RegExp;
  /** A free GET route that requires a valid key. Default: `/models`. */
  keyCheckRoute?: string;
  /** The field that it obeys as a chat request's output limit, if it does not obey both. */
  outputLimitField?: "max_tokens";
  /** Set if no request field bounds its reasoning tokens. */
  hasUnboundedReasoning?: true;
  /** Set if its chat streams report usage without `stream_options`, which it may reject. */
  streamsUsageUnasked?: true;
  /** How its responses report usage, beyond its wire format. */
  usageFields?: UsageFields;
  /** Where a response has the id that `billing.fetchCallCostUsd` takes: in this header, or as an `id` of this form. */
  callId?: { header: string; pattern: RegExp };
  /** Models that run tools, extra passes or other models without being asked. */
  autonomousModels?: RegExp;
  /** Models that run one search in every call. */
  searchingModels?: RegExp;
  /** Its documented fee for one search, which applies if the price has no `perSearchUsd`. */
  getSearchFeeUsd?(modelId: string): number;
  /** Its fee for each request, which includes that request's search. */
  getRequestFeeUsd?(request: { requestsSearch: boolean }): number;
  /** Set if it documents that a call that fails without output is free. */
  areFailuresFree?: true;
  /** Whether it stops billing a stream whose client disconnects. `upstreamName` is the response's `provider`. */
  stopsBillingOnDisconnect?(upstreamName: string | undefined): boolean;
  /** The multiples of the input rate that it documents for all of its models. `prices set` offers them. */
  cacheRateMultiples?: Partial<Record<BillingUnit, number>>;
  /** `purser init` offers it with the public feeds. */
  priceFeed?: ProviderPriceFeed;
  /** Without one, its doors are not reconciled. */
  billing?: BillingApi;
  /** Default: the error format of its wire format. */
  createErrorBody?(failure: ProxyFailure): object;
}
