/** Everything that is particular to one kind of billed quantity. */
export interface BillingUnitDefinition {
  /** The token total that includes it, or `fee` for a unit that is priced singly and that no tier multiplies. */
  side: "input" | "output" | "fee";
  /** Its field in a price point: dollars per million tokens, or per unit for a fee. */
  priceField: string;
  /** Its name in a rendered plan. */
  label: string;
  /** Its name in a sentence. */
  description: string;
  /** Its flag in `purser prices set`. Absent: it is a positional argument. */
  cliOption?: string;
  /** The lowest and highest plausible price. A value outside this range is a unit mistake. */
  plausibleRange: readonly [min: number, max: number];
  /** Without a price of its own, it costs this multiple of its side's base rate. Absent: it needs its own price. */
  defaultMultiple?: number;
  /** For a unit that needs its own price and has none: the highest plausible multiple of its side's base rate. */
  unpricedMultiple?: number;
  /** Without a price of its own, both of these units' multiples of the base rate apply to it. */
  combines?: readonly [string, string];
  /** A cache rate is a multiple of the input rate, so it is dropped when only the input rate is replaced. */
  cache?: "read" | "write";
  /** Set for a fee by which some models are billed instead of by tokens. A price that has one needs no token rates. */
  replacesTokens?: true;
  /**
   * Its fields in each format of price list, in dollars per unit. Of several, the highest counts. A LiteLLM entry such
   * as `hd/1024-x-1024/MODEL` is read as the field `hd/1024-x-1024` of MODEL.
   */
  feedFields: { litellm: readonly string[]; openrouter: readonly string[] };
}

export const MAX_TOKEN_RATE = 2000;

const TOKEN_RANGE = [0.001, MAX_TOKEN_RATE] as const;

const IMAGE_FEE = { side: "fee", replacesTokens: true, plausibleRange: [0.0001, 2] } as const;

/** Price schemas, plans, feeds, the CLI and cost calculation all iterate over this table. */
export const BILLING_UNITS = {
  input: {
    side: "input",
    priceField: "inPerMtok",
    label: "in",
    description: "input",
    plausibleRange: TOKEN_RANGE,
    defaultMultiple: 1,
    feedFields: { litellm: ["input_cost_per_token"], openrouter: ["prompt"] },
  },
  output: {
    side: "output",
    priceField: "outPerMtok",
    label: "out",
    description: "output",
    plausibleRange: TOKEN_RANGE,
    defaultMultiple: 1,
    feedFields: {
      litellm: ["output_cost_per_token", "output_cost_per_reasoning_token"],
      openrouter: ["completion", "internal_reasoning"],
    },
  },
  cachedInput: {
    side: "input",
    priceField: "cachedInPerMtok",
    label: "cached",
    description: "cached input",
    plausibleRange: [0.0001, MAX_TOKEN_RATE],
    defaultMultiple: 1,
    cache: "read",
    feedFields: {
      litellm: ["cache_read_input_token_cost", "input_cost_per_token_cache_hit"],
      openrouter: ["input_cache_read"],
    },
  },
  cacheWrite: {
    side: "input",
    priceField: "cacheWritePerMtok",
    label: "cache write",
    description: "cache writes",
    cliOption: "cache-write",
    plausibleRange: TOKEN_RANGE,
    defaultMultiple: 1.25,
    cache: "write",
    feedFields: { litellm: ["cache_creation_input_token_cost"], openrouter: ["input_cache_write"] },
  },
  cacheWrite1h: {
    side: "input",
    priceField: "cacheWrite1hPerMtok",
    label: "1 h write",
    description: "one-hour cache writes",
    cliOption: "cache-write-1h",
    plausibleRange: TOKEN_RANGE,
    defaultMultiple: 2,
    cache: "write",
    feedFields: { litellm: ["cache_creation_input_token_cost_above_1hr"], openrouter: ["input_cache_write_1h"] },
  },
  audioInput: {
    side: "input",
    priceField: "audioInPerMtok",
    label: "audio in",
    description: "audio input",
    cliOption: "audio-in",
    plausibleRange: TOKEN_RANGE,
    unpricedMultiple: 16,
    feedFields: { litellm: ["input_cost_per_audio_token"], openrouter: ["audio"] },
  },
  cachedAudioInput: {
    side: "input",
    priceField: "cachedAudioInPerMtok",
    label: "cached audio",
    description: "cached audio input",
    cliOption: "cached-audio-in",
    plausibleRange: [0.0001, MAX_TOKEN_RATE],
    combines: ["cachedInput", "audioInput"],
    cache: "read",
    feedFields: { litellm: ["cache_read_input_audio_token_cost"], openrouter: ["input_audio_cache"] },
  },
  audioOutput: {
    side: "output",
    priceField: "audioOutPerMtok",
    label: "audio out",
    description: "audio output",
    cliOption: "audio-out",
    plausibleRange: TOKEN_RANGE,
    unpricedMultiple: 16,
    feedFields: { litellm: ["output_cost_per_audio_token"], openrouter: ["audio_output"] },
  },
  imageOutput: {
    side: "output",
    priceField: "imageOutPerMtok",
    label: "image out",
    description: "image output",
    cliOption: "image-out",
    plausibleRange: TOKEN_RANGE,
    unpricedMultiple: 20,
    feedFields: { litellm: ["output_cost_per_image_token"], openrouter: ["image_output"] },
  },
  search: {
    side: "fee",
    priceField: "perSearchUsd",
    label: "search",
    description: "one search",
    cliOption: "per-search",
    // A search costs cents, but providers advertise the price of a thousand.
    plausibleRange: [0, 1],
    feedFields: { litellm: ["search_context_cost_per_query"], openrouter: ["web_search"] },
  },
  request: {
    side: "fee",
    priceField: "perRequestUsd",
    label: "request",
    description: "one request",
    cliOption: "per-request",
    plausibleRange: [0, 1],
    feedFields: { litellm: ["input_cost_per_request"], openrouter: ["request"] },
  },
  imageInput: {
    side: "input",
    priceField: "imageInPerMtok",
    label: "image in",
    description: "image input",
    cliOption: "image-in",
    plausibleRange: TOKEN_RANGE,
    unpricedMultiple: 4,
    feedFields: { litellm: ["input_cost_per_image_token"], openrouter: [] },
  },
  character: {
    side: "fee",
    replacesTokens: true,
    priceField: "perCharacterUsd",
    label: "character",
    description: "one character of speech",
    cliOption: "per-character",
    // Providers advertise the price of a thousand or a million.
    plausibleRange: [0.0000001, 0.001],
    feedFields: { litellm: ["input_cost_per_character"], openrouter: [] },
  },
  audioSecond: {
    side: "fee",
    replacesTokens: true,
    priceField: "perSecondUsd",
    label: "audio second",
    description: "one second of transcribed audio",
    cliOption: "per-second",
    // Providers advertise the price of a minute or an hour.
    plausibleRange: [0.000001, 0.002],
    feedFields: { litellm: ["input_cost_per_second"], openrouter: [] },
  },
  image: {
    ...IMAGE_FEE,
    priceField: "perImageUsd",
    label: "image",
    description: "one image of up to 1024x1024",
    cliOption: "per-image",
    feedFields: {
      litellm: ["input_cost_per_image", "output_cost_per_image", "1024-x-1024", "standard/1024-x-1024"],
      openrouter: [],
    },
  },
  image256: {
    ...IMAGE_FEE,
    priceField: "perImage256Usd",
    label: "256 px image",
    description: "one image of up to 256x256",
    cliOption: "per-image-256",
    feedFields: { litellm: ["256-x-256"], openrouter: [] },
  },
  image512: {
    ...IMAGE_FEE,
    priceField: "perImage512Usd",
    label: "512 px image",
    description: "one image of up to 512x512",
    cliOption: "per-image-512",
    feedFields: { litellm: ["512-x-512"], openrouter: [] },
  },
  largeImage: {
    ...IMAGE_FEE,
    priceField: "perLargeImageUsd",
    label: "large image",
    description: "one image above 1024x1024",
    cliOption: "per-large-image",
    feedFields: { litellm: ["standard/1024-x-1792", "standard/1792-x-1024"], openrouter: [] },
  },
  hdImage: {
    ...IMAGE_FEE,
    priceField: "perHdImageUsd",
    label: "HD image",
    description: "one HD image of up to 1024x1024",
    cliOption: "per-hd-image",
    feedFields: { litellm: ["hd/1024-x-1024"], openrouter: [] },
  },
  largeHdImage: {
    ...IMAGE_FEE,
    priceField: "perLargeHdImageUsd",
    label: "large HD image",
    description: "one HD image above 1024x1024",
    cliOption: "per-large-hd-image",
    feedFields: { litellm: ["hd/1024-x-1792", "hd/1792-x-1024"], openrouter: [] },
  },
} as const satisfies Record<string, BillingUnitDefinition>;

export type BillingUnit = keyof typeof BILLING_UNITS;

export type PriceField = (typeof BILLING_UNITS)[BillingUnit]["priceField"];

export type BillingUnitRow = BillingUnitDefinition & { unit: BillingUnit; priceField: PriceField };

export const BILLING_UNIT_ROWS = Object.entries(BILLING_UNITS).map(([unit, definition]) => ({
  unit,
  ...definition,
})) as readonly BillingUnitRow[];

/** The units by which some models are billed instead of by tokens. */
export const MEDIA_FEE_ROWS = BILLING_UNIT_ROWS.filter(({ replacesTokens }) => replacesTokens);

/** The rows of `MEDIA_FEE_ROWS` for which `prices` has a value above 0. */
export const listPricedMediaFees = (prices: Partial<Record<PriceField, number>>): BillingUnitRow[] =>
  MEDIA_FEE_ROWS.filter(({ priceField }) => prices[priceField]);
