import { createBadFieldError } from "../../lib/json/json-node";
import { asObjects, type JsonObject } from "../../lib/json/json-value";
import { createNameSet, createOutputLimitSetter, type Endpoint } from "./endpoint";
import { ChatMeter, openAiChat } from "./openai-chat";
import { readCommonFields } from "./openai-request";
import { countInputs, readChoiceCount, readOutputLimit } from "./request-fields";

const DEFAULT_OUTPUT_LIMIT = 16;
const MAX_COMPLETIONS = 100_000;

/** A completion differs from a chat response only in where its text is. */
class CompletionsMeter extends ChatMeter {
  override read(chunk: JsonObject): boolean {
    const member = this.context.profile.isStream ? "delta" : "message";
    const choices = asObjects(chunk.choices).map((choice) => ({ ...choice, [member]: { content: choice.text } }));
    return super.read({ ...chunk, choices });
  }
}

export const openAiCompletions: Endpoint = {
  routePattern: /^\/completions$/,
  knownFields: createNameSet(`
    model prompt suffix max_tokens n best_of echo stop seed stream stream_options temperature top_p frequency_penalty
    presence_penalty logit_bias logprobs user
  `),

  readRequest(builder, body) {
    const { profile } = builder;
    readCommonFields(builder, body);
    profile.inputCount = countInputs(body.getItems("prompt"));
    profile.choiceCount = profile.inputCount * Math.max(readChoiceCount(body, "n"), readChoiceCount(body, "best_of"));
    if (profile.choiceCount > MAX_COMPLETIONS) {
      const problem = `must ask for at most ${MAX_COMPLETIONS} completions, but asks for ${profile.choiceCount}`;
      throw createBadFieldError("prompt", problem);
    }
    // A limit of null selects the model's maximum, not the default.
    profile.outputLimit = body.getMember("max_tokens") ? readOutputLimit(body, "max_tokens") : DEFAULT_OUTPUT_LIMIT;
  },

  createMeter: (context) => new CompletionsMeter(context),

  applyOutputLimit: createOutputLimitSetter(["max_tokens"]),

  requestStreamUsage: openAiChat.requestStreamUsage,
};
