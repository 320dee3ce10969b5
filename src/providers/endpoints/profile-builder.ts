import { setImmediate } from "node:timers/promises";
import type { RequestCostProfile } from "../../domain/pricing/request-cost-profile";
import { PurserError } from "../../lib/errors";
import { createBadFieldError, type JsonNode } from "../../lib/json/json-node";
import type { MultipartForm } from "../../lib/multipart/multipart-form";
import { sanitizeName } from "./request-fields";

export type NodeReader = (builder: ProfileBuilder, node: JsonNode) => void;

/** Providers put a preamble before a prompt, and another before each tool that they define. Up to 1,400 tokens are known. */
export const PREAMBLE_TOKENS = 2000;
/** Audio is billed at up to 32 tokens a second, and the lowest bit rates take 1,000 bytes of base64 a second. */
const MIN_AUDIO_BYTES_PER_TOKEN = 8;
const MAX_STORED_REFERENCES = 5000;
const MAX_FALLBACK_MODELS = 16;
const NODES_PER_EVENT_LOOP_TURN = 2000;

/** Collects the cost profile of one request while an endpoint reads its body. */
export class ProfileBuilder {
  readonly profile: RequestCostProfile;
  private readonly pendingLists: { nodes: JsonNode[]; read: NodeReader }[] = [];

  /** Starts with the profile of a plain text call. */
  constructor(
    private readonly body: JsonNode,
    /** Set for a multipart body, whose values are `body`. */
    readonly form?: MultipartForm,
  ) {
    const model = body.get("model");
    if (model && !model.isString) throw createBadFieldError("model", "must be a string");
    this.profile = {
      modelId: model?.text,
      textBytes: body.bytes.length,
      mediaTokens: 0,
      preambleTokens: PREAMBLE_TOKENS,
      externalContent: undefined,
      storedReferences: [],
      isInputCountable: true,
      requestedContextTokens: 0,
      inputCount: 1,
      outputLimit: undefined,
      thinkingBudget: 0,
      choiceCount: 1,
      cacheWrite: "none",
      tiers: {},
      hasAudioInput: false,
      hasAudioOutput: false,
      hasImageOutput: false,
      serverTool: undefined,
      hasUncountableCost: false,
      requestsSearch: false,
      fallbackModelIds: [],
      unknownFeatures: [],
      isStored: false,
      isStream: body.get("stream")?.isSet ?? false,
      acceptsOutputLimit: true,
      usageBounds: undefined,
      unboundedCause: undefined,
    };
  }

  /** The size of a top-level field, or 0 if it is absent. */
  countFieldBytes(name: string): number {
    const source = this.body.get(name)?.source;
    return (this.form?.listContents(name) ?? [source]).reduce((sum: number, bytes) => sum + (bytes?.length ?? 0), 0);
  }

  /** Schedules `read` for each object in the list member `name` of `parent`. */
  visitObjects(parent: JsonNode | undefined, name: string, read: NodeReader): void {
    const nodes = parent?.getObjects(name);
    if (nodes?.length) this.pendingLists.push({ nodes, read });
  }

  /** Reads every scheduled object. A long conversation takes several turns of the event loop. */
  async finish(): Promise<RequestCostProfile> {
    let nodeCount = 0;
    for (let list; (list = this.pendingLists.pop()); ) {
      for (const node of list.nodes) {
        list.read(this, node);
        if (++nodeCount % NODES_PER_EVENT_LOOP_TURN === 0) await setImmediate();
      }
    }
    return this.profile;
  }

  /** Content that the provider's token count would cover, such as an inline document or a part of an unknown type. */
  addUnsizedContent(description: string, inlineData?: JsonNode): void {
    this.profile.externalContent ??= description;
    if (inlineData) this.profile.textBytes -= inlineData.end - inlineData.start;
  }

  addUnknownContent(kind: "content part" | "input item", type: string): void {
    this.addUnsizedContent(`the unknown ${kind} "${sanitizeName(type)}"`);
  }

  /** A small compressed file can have any number of pages or minutes. */
  addInlineFile(data: JsonNode | undefined): void {
    this.addUnsizedContent("an inline document or video", data);
  }

  /** Content that can change between a token count and the call, such as what a URL serves. */
  addRemoteContent(description: string): void {
    this.profile.externalContent ??= description;
    this.profile.isInputCountable = false;
  }

  /** An image is billed by its area, whatever the size of its file. */
  addInlineImage(data: JsonNode | undefined, maxTokens: number): void {
    this.profile.mediaTokens += maxTokens;
    if (data) this.profile.textBytes -= data.end - data.start;
  }

  addInlineAudio(data: JsonNode | undefined): void {
    const byteCount = data ? data.end - data.start : 0;
    this.profile.hasAudioInput = true;
    this.profile.textBytes -= byteCount;
    this.profile.mediaTokens += Math.ceil(byteCount / MIN_AUDIO_BYTES_PER_TOKEN);
  }

  addStoredReference(id: JsonNode | undefined, description: string): void {
    const { storedReferences } = this.profile;
    if (!id?.isString) return this.addRemoteContent(description);
    if (storedReferences.push({ id: id.text, description }) > MAX_STORED_REFERENCES)
      throw new PurserError("too_large", `body: refers to more than ${MAX_STORED_REFERENCES} stored items`);
  }

  /** `isCountable` is whether the response reports all that the tool costs. */
  addServerTool(description: string, { isCountable }: { isCountable: boolean }): void {
    this.profile.serverTool ??= description;
    this.profile.hasUncountableCost ||= !isCountable;
  }

  /** Reads a list of model ids, or of objects that have a `model`. */
  addFallbackModels(body: JsonNode, name: string): void {
    const entries = body.get(name)?.isSet ? body.getItems(name) : [];
    if (entries.length === 0) return;
    if (entries.length > MAX_FALLBACK_MODELS)
      throw createBadFieldError(name, `must name at most ${MAX_FALLBACK_MODELS} models, but names ${entries.length}`);
    this.addServerTool("model fallbacks", { isCountable: true });
    for (const entry of entries) this.profile.fallbackModelIds.push((entry.get("model") ?? entry).text);
  }

  /** Reads Anthropic's cache marker, which some OpenAI-compatible providers accept too. */
  readCacheControl(parent: JsonNode): void {
    const control = parent.get("cache_control");
    if (control && this.profile.cacheWrite !== "1h")
      this.profile.cacheWrite = (control.get("ttl")?.text ?? "5m") === "5m" ? "5m" : "1h";
  }
}
