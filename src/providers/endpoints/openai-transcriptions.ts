import { splitTotals, type Usage } from "../../domain/pricing/usage";
import { createBadFieldError } from "../../lib/json/json-node";
import { asObject, type JsonObject } from "../../lib/json/json-value";
import { measureAudioDuration } from "./audio-duration";
import { createNameSet, type Endpoint } from "./endpoint";
import { AudioMeter } from "./media-meter";
import { asCount } from "./usage-meter";

const MAX_AUDIO_TOKENS_PER_SECOND = 32;
/** Fast speech is about 5 tokens a second. Speaker labels and timestamps multiply that. */
const MAX_TEXT_TOKENS_PER_SECOND = 25;
/** Held for the hidden prompt, and again for the text that a model may invent for a short recording. */
const BASE_TOKENS = 2000;
const MAX_SPEAKER_SAMPLE_SECONDS = 10;

function convertTokenUsage(usage: JsonObject): Usage | undefined {
  const inputTokens = asCount(usage.input_tokens);
  if (inputTokens === 0) return undefined;
  const textTokens = asCount(asObject(usage.input_token_details).text_tokens);
  return splitTotals(inputTokens, asCount(usage.output_tokens), { audioInput: inputTokens - textTokens });
}

function convertDuration(seconds: unknown): Usage | undefined {
  const audioSecond = asCount(Math.ceil(Number(seconds)));
  return audioSecond > 0 ? { audioSecond } : undefined;
}

class TranscriptionMeter extends AudioMeter {
  protected readResult({ type, text, duration }: JsonObject, usage: JsonObject): void {
    if (type === "transcript.text.delta" || type === "transcript.text.segment") this.hasMediaOutput = true;
    else if (text !== undefined)
      this.recordResult([convertTokenUsage(usage), convertDuration(usage.seconds ?? duration)]);
  }
}

/** A translation has the same request and the same prices. */
export const openAiTranscriptions: Endpoint = {
  routePattern: /^\/audio\/(?:transcriptions|translations)$/,
  knownFields: createNameSet(`
    model file language prompt response_format temperature stream include timestamp_granularities chunking_strategy
    known_speaker_names known_speaker_references
  `),
  fileFields: new Set(["file"]),
  requiresForm: true,

  readRequest(builder, body) {
    const { profile } = builder;
    const form = builder.form!;
    // Some compatible servers can fetch the audio themselves.
    if (body.get("url") ?? body.get("file_url")) {
      profile.unboundedCause = "It gives its audio as a URL, whose duration is unknown. Upload the audio as `file`.";
      return;
    }
    const files = form.listContents("file");
    if (files.length !== 1) throw createBadFieldError("file", `must be one file, but the body has ${files.length}`);
    if (files[0]!.length === 0) throw createBadFieldError("file", "is empty");

    const { maxSeconds, isExact } = measureAudioDuration(files[0]!);
    const sampleSeconds = form.listContents("known_speaker_references").length * MAX_SPEAKER_SAMPLE_SECONDS;
    const tokenUsage = {
      input: builder.countFieldBytes("prompt") + BASE_TOKENS,
      audioInput: (Math.max(1, maxSeconds) + sampleSeconds) * MAX_AUDIO_TOKENS_PER_SECOND,
      output: maxSeconds * MAX_TEXT_TOKENS_PER_SECOND + BASE_TOKENS,
    };
    profile.usageBounds = [
      { usage: { audioSecond: Math.max(1, maxSeconds) }, isExact },
      { usage: tokenUsage, isExact: false },
    ];
  },

  createMeter: (context) => new TranscriptionMeter(context),
};
