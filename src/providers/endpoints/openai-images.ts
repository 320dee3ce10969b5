import type { BillingUnit } from "../../contracts/billing-units";
import type { UsageBound } from "../../domain/pricing/request-cost-profile";
import { addUsage, splitTotals, type Usage } from "../../domain/pricing/usage";
import { createBadFieldError, type JsonNode } from "../../lib/json/json-node";
import { asObject, asObjects, asString, type JsonObject } from "../../lib/json/json-value";
import { createNameSet, type Endpoint } from "./endpoint";
import { MediaMeter } from "./media-meter";
import type { ProfileBuilder } from "./profile-builder";
import { readChoiceCount, readInteger, readKeyword } from "./request-fields";
import { asCount } from "./usage-meter";

type Quality = "low" | "medium" | "high";

interface ImageRequest {
  imageCount: number;
  /** Undefined if the request leaves it to the provider's default. */
  quality: string | undefined;
  size: string | undefined;
  /** Undefined unless `size` has the form WIDTHxHEIGHT. */
  pixelCount: number | undefined;
}

const SQUARE_PIXELS = 1024 * 1024;
const MAX_PIXELS = 3840 * 2160;
const SIZE_PATTERN = /^(\d{1,5})x(\d{1,5})$/;
/** These models have three sizes. Later ones take any size. */
const FIXED_SIZE_MODELS = /gpt-image-1(?!\d)/i;
const OTHER_MODELS = /^(?!.*gpt-image-1(?!\d))/i;
/** The documented output tokens of one image, at 1024x1024 and at the most expensive other size. */
const FIXED_SIZE_TOKENS: Record<Quality, [square: number, other: number]> = {
  low: [272, 408],
  medium: [1056, 1584],
  high: [4160, 6240],
};
const TOKENS_PER_PARTIAL_IMAGE = 100;
/** Some models also bill text that they generate on the way. About 300 tokens are known. */
const MAX_TEXT_TOKENS_PER_IMAGE = 1000;
/** An input image at high fidelity is billed for about 7,000. */
const MAX_INPUT_IMAGE_TOKENS = 10_000;
const PROMPT_PREAMBLE_TOKENS = 100;
const STANDARD_QUALITIES = ["standard", "low", "medium"];
const HD_QUALITIES = ["hd", "high"];

/** The units of a model that is billed by the image. Each tier lists its sizes in ascending order. */
const IMAGE_UNITS: Record<"standard" | "hd", [unit: BillingUnit, maxPixels: number][]> = {
  standard: [
    ["image256", 256 * 256],
    ["image512", 512 * 512],
    ["image", SQUARE_PIXELS],
    ["largeImage", Infinity],
  ],
  hd: [
    ["hdImage", SQUARE_PIXELS],
    ["largeHdImage", Infinity],
  ],
};

/** `auto`, or an unknown quality or size, may be billed as any of them. */
function listPerImageBounds({ imageCount, quality = "standard", size, pixelCount }: ImageRequest): UsageBound[] {
  const [isStandard, isHd] = [STANDARD_QUALITIES.includes(quality), HD_QUALITIES.includes(quality)];
  const pixels = size === undefined ? SQUARE_PIXELS : pixelCount;
  const tiers = [...(isHd ? [] : [IMAGE_UNITS.standard]), ...(isStandard ? [] : [IMAGE_UNITS.hd])];
  // A small image costs at most as much as a square one, so it can be booked at that price if it has none.
  const units = tiers.flatMap((sizes) =>
    sizes.filter(([, max]) => pixels === undefined || (pixels <= max && (max === Infinity) === pixels > SQUARE_PIXELS)),
  );
  const isExact = (isStandard || isHd) && pixels !== undefined;
  return units.map(([unit]) => ({ usage: { [unit]: imageCount }, isExact }));
}

function listTokenBounds(request: ImageRequest, input: Usage, partialImageCount: number): UsageBound[] {
  const { imageCount, quality, pixelCount = MAX_PIXELS } = request;
  const [squareTokens, otherTokens] = FIXED_SIZE_TOKENS[quality === "low" || quality === "medium" ? quality : "high"];
  const createBound = (tokensPerImage: number, modelPattern: RegExp): UsageBound => ({
    usage: {
      ...input,
      imageOutput: imageCount * (Math.ceil(tokensPerImage) + partialImageCount * TOKENS_PER_PARTIAL_IMAGE),
      output: imageCount * MAX_TEXT_TOKENS_PER_IMAGE,
    },
    isExact: false,
    modelPattern,
  });
  // Other models are held at 2.1 times the tokens of a square image, scaled by side length.
  const scale = 2.1 * Math.sqrt(Math.max(1, pixelCount / SQUARE_PIXELS));
  return [
    createBound(pixelCount === SQUARE_PIXELS ? squareTokens : otherTokens, FIXED_SIZE_MODELS),
    createBound(squareTokens * scale, OTHER_MODELS),
  ];
}

function readImageRequest(builder: ProfileBuilder, body: JsonNode, inputImageCount: number): void {
  const size = readKeyword(body.get("size"));
  const [, width, height] = SIZE_PATTERN.exec(size ?? "") ?? [];
  const request = {
    imageCount: readChoiceCount(body, "n"),
    quality: readKeyword(body.get("quality")),
    size,
    pixelCount: width === undefined ? undefined : Number(width) * Number(height),
  };
  const input = {
    input: builder.countFieldBytes("prompt") + PROMPT_PREAMBLE_TOKENS,
    imageInput: inputImageCount * MAX_INPUT_IMAGE_TOKENS,
  };
  const partialImageCount = Math.max(0, readInteger(body, "partial_images") ?? 0);
  if (partialImageCount > 100)
    throw createBadFieldError("partial_images", `must be at most 100, but is ${partialImageCount}`);
  builder.profile.usageBounds = [...listPerImageBounds(request), ...listTokenBounds(request, input, partialImageCount)];
}

/** Output is image tokens, except for what the details list as text. Returns undefined if a total is missing. */
function convertImageUsage(usage: JsonObject): Usage | undefined {
  const [inputTokens, outputTokens] = [asCount(usage.input_tokens), asCount(usage.output_tokens)];
  if (inputTokens === 0 || outputTokens === 0) return undefined;
  const inputDetails = asObject(usage.input_tokens_details);
  return splitTotals(inputTokens, outputTokens, {
    imageInput: asCount(inputDetails.image_tokens),
    cachedInput: asCount(inputDetails.cached_tokens),
    imageOutput: outputTokens - asCount(asObject(usage.output_tokens_details).text_tokens),
  });
}

class ImagesMeter extends MediaMeter {
  private imageCount = 0;
  /** Undefined once a result has lacked its usage. */
  private tokenUsage: Usage | undefined = {};

  protected readResult(document: JsonObject, usage: JsonObject): void {
    const eventType = asString(document.type) ?? "";
    if (eventType.endsWith(".partial_image")) this.hasMediaOutput = true;
    // A stream has one completed event for each image.
    const isEvent = eventType.endsWith(".completed");
    const addedCount = isEvent ? 1 : asObjects(document.data).length;
    if (addedCount === 0) return;

    this.imageCount += addedCount;
    const addedUsage = convertImageUsage(usage);
    this.tokenUsage = this.tokenUsage && addedUsage && addUsage(this.tokenUsage, addedUsage);
    const perImageUsages = this.context.profile
      .usageBounds!.filter(({ isExact }) => isExact)
      .map((bound) => ({ [Object.keys(bound.usage)[0]!]: this.imageCount }));
    this.recordResult([this.tokenUsage, ...perImageUsages]);
  }
}

const COMMON_FIELD_NAMES = `
  model prompt n size quality style response_format output_format output_compression background moderation stream
  partial_images user
`;

export const openAiImageGenerations: Endpoint = {
  routePattern: /^\/images\/generations$/,
  knownFields: createNameSet(COMMON_FIELD_NAMES),

  readRequest(builder, body) {
    builder.profile.modelId ??= "dall-e-2";
    readImageRequest(builder, body, 0);
  },

  createMeter: (context) => new ImagesMeter(context),
};

const IMAGE_FIELDS = ["image", "images", "mask"];

export const openAiImageEdits: Endpoint = {
  routePattern: /^\/images\/edits$/,
  knownFields: createNameSet(`${COMMON_FIELD_NAMES} ${IMAGE_FIELDS.join(" ")} input_fidelity`),
  fileFields: new Set(IMAGE_FIELDS),

  readRequest(builder, body) {
    const images = IMAGE_FIELDS.flatMap((name): unknown[] => builder.form?.listContents(name) ?? body.getItems(name));
    if (images.length === 0) throw createBadFieldError("image", "is required");
    readImageRequest(builder, body, images.length);
  },

  createMeter: (context) => new ImagesMeter(context),
};
