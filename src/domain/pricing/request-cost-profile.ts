import type { Tiers } from "./tiers";
import type { Usage } from "./usage";

/** The most that a request can be billed for under one way of billing, such as by tokens or by seconds. */
export interface UsageBound {
  usage: Usage;
  /** Whether a call that succeeds is billed for exactly `usage`. */
  isExact: boolean;
  /** Set if it applies only to these models. */
  modelPattern?: RegExp;
}

/** A response, item, conversation or thread that the provider stores, and that a request includes by its id. */
export interface StoredItemReference {
  id: string;
  /** Such as "content that previous_response_id names". */
  description: string;
}

/** Everything in a request that affects its cost. It contains no part of the prompt. */
export interface RequestCostProfile {
  modelId: string | undefined;
  /** The size of the body without inline media. Text has at most one token per byte. */
  textBytes: number;
  /** An upper bound on the tokens of inline images and audio. */
  mediaTokens: number;
  /** An upper bound on the tokens that the provider adds to the prompt. */
  preambleTokens: number;
  /** Describes content whose size the body does not show, such as "an image URL". */
  externalContent: string | undefined;
  storedReferences: StoredItemReference[];
  /** Whether the provider's token count would cover all input of the call. */
  isInputCountable: boolean;
  /** A context window that the request selects, whatever the price says. */
  requestedContextTokens: number;
  /** How many times the model's input limit applies. */
  inputCount: number;
  /** Per choice. Undefined if the request sets none. */
  outputLimit: number | undefined;
  /** The part of the output limit that the request reserves for reasoning. */
  thinkingBudget: number;
  /** 0 for a call that has no output. */
  choiceCount: number;
  /** `implicit` if the provider may write to its cache without being asked. */
  cacheWrite: "none" | "implicit" | "5m" | "1h";
  tiers: Tiers;
  hasAudioInput: boolean;
  hasAudioOutput: boolean;
  /** `implicit` if an image model may generate an image without being asked. */
  hasImageOutput: boolean | "implicit";
  /** Describes a provider-side tool or mode, whose cost only the door's allowance bounds. */
  serverTool: string | undefined;
  /** Whether such a tool has a cost that the response does not report. */
  hasUncountableCost: boolean;
  /** Whether the request has `web_search_options`, which asks for one search. */
  requestsSearch: boolean;
  /** The other models that the provider may run. */
  fallbackModelIds: string[];
  /** Unknown fields and beta headers, sorted. They are part of the call's signature. */
  unknownFeatures: string[];
  /** Whether the provider stores the response, so that a later request can refer to it. */
  isStored: boolean;
  isStream: boolean;
  /** Whether the API has a field that limits output. */
  acceptsOutputLimit: boolean;
  /**
   * Set by an API whose cost follows from other quantities than the token counts above, which are then unused. It has an
   * entry for each way in which a model may be billed, and the model's price selects among them.
   */
  usageBounds: UsageBound[] | undefined;
  /** Says why nothing bounds the call's cost, and what would. */
  unboundedCause: string | undefined;
}

/** How one provider bills one model, beyond its price. */
export interface BillingTraits {
  /** Like `RequestCostProfile.serverTool`, for a model that runs tools without being asked. */
  serverTool: string | undefined;
  /** Whether that has a cost that the response does not report. */
  hasUncountableCost: boolean;
  /** Searches that every call runs, and that the response does not list. */
  impliedSearchCount: number;
  /** The documented fee for one search, which applies if the price has no `perSearchUsd`. */
  searchFeeUsd: number;
  /** A fee that the provider adds to every request. */
  requestFeeUsd: number;
  /** Whether the output limit also bounds reasoning. */
  isOutputLimitComplete: boolean;
  /** Whether a call that fails without output costs nothing. */
  areFailuresFree: boolean;
}
