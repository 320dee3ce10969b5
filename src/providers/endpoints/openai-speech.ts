import { createBadFieldError, type JsonNode } from "../../lib/json/json-node";
import type { JsonObject } from "../../lib/json/json-value";
import { createNameSet, type Endpoint } from "./endpoint";
import { AudioMeter } from "./media-meter";
import { asCount } from "./usage-meter";

/** OpenAI accepts 4,096 characters. A longer input is bounded by its size, so that it need not be decoded. */
const MAX_COUNTED_BYTES = 256 * 1024;
/** A second of speech is about 21 tokens. Prose takes 15 bytes a second, and digits that are read out about 2.5. */
const MAX_AUDIO_TOKENS_PER_BYTE = 10;
const MIN_HELD_AUDIO_TOKENS = 200;
const PREAMBLE_TOKENS = 100;
const MIN_SPEED = 0.25;

class SpeechMeter extends AudioMeter {
  protected readResult({ type }: JsonObject, usage: JsonObject): void {
    if (type === "speech.audio.delta") this.hasMediaOutput = true;
    if (type !== "speech.audio.done") return;
    const [input, audioOutput] = [asCount(usage.input_tokens), asCount(usage.output_tokens)];
    this.recordResult([input > 0 && audioOutput > 0 ? { input, audioOutput } : undefined]);
  }
}

function measureInput(input: JsonNode): { characterCount: number; byteCount: number; isExact: boolean } {
  const { source } = input;
  if (source.length > MAX_COUNTED_BYTES)
    return { characterCount: source.length, byteCount: source.length, isExact: false };
  const text = JSON.parse(source.toString()) as string;
  return { characterCount: [...text].length, byteCount: Buffer.byteLength(text), isExact: true };
}

export const openAiSpeech: Endpoint = {
  routePattern: /^\/audio\/speech$/,
  knownFields: createNameSet("model input voice instructions response_format speed stream_format"),

  readRequest(builder, body) {
    const input = body.get("input");
    if (!input?.isString) throw createBadFieldError("input", "must be a string");
    const { characterCount, byteCount, isExact } = measureInput(input);
    const speed = body.get("speed")?.number ?? 1;
    const slowestSpeed = speed >= MIN_SPEED ? Math.min(speed, 1) : MIN_SPEED;
    const tokenUsage = {
      input: byteCount + builder.countFieldBytes("instructions") + PREAMBLE_TOKENS,
      audioOutput: Math.ceil((MIN_HELD_AUDIO_TOKENS + byteCount * MAX_AUDIO_TOKENS_PER_BYTE) / slowestSpeed),
    };
    builder.profile.usageBounds = [
      // A quantity of 0 would need no price, and so admit any model.
      { usage: { character: Math.max(1, characterCount) }, isExact },
      { usage: tokenUsage, isExact: false },
    ];
  },

  createMeter: (context) => new SpeechMeter(context),
};
