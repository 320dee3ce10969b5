import type { RequestCostProfile } from "../../domain/pricing/request-cost-profile";
import type { JsonEdits } from "../../lib/json/json-edits";
import type { JsonNode } from "../../lib/json/json-node";
import type { Provider } from "../registry";
import type { ProfileBuilder } from "./profile-builder";
import type { MeterContext, UsageMeter } from "./usage-meter";

/** A request to a provider's free token count. */
export interface TokenCountRequest {
  route: string;
  body: Buffer[];
  /** The member of the response that has the count. */
  countField: string;
}

/** An API whose calls cost money. A route is a path without its version prefix, such as `/chat/completions`. */
export interface Endpoint {
  routePattern: RegExp;
  /** The top-level fields whose effect on cost `readRequest` accounts for. Others are part of the call's signature. */
  knownFields: ReadonlySet<string>;
  /** The fields that are files. With them, it also takes a multipart body. */
  fileFields?: ReadonlySet<string>;
  /** Set if it takes no JSON body. */
  requiresForm?: true;
  /** Throws `bad_request` for a body whose cost a provider could read differently. */
  readRequest(builder: ProfileBuilder, body: JsonNode, route: string): void;
  /** Runs after the objects that `readRequest` scheduled have been read. */
  finishProfile?(profile: RequestCostProfile): void;
  createMeter(context: MeterContext): UsageMeter;
  /**
   * Makes the provider enforce `loweredLimit` for each choice, or else the request's own limit. Returns the limit if
   * that took an edit.
   */
  applyOutputLimit?(
    edits: JsonEdits,
    loweredLimit: number | undefined,
    destination: { provider: Provider; modelId: string },
  ): number | undefined;
  /** Makes a stream report its usage. Returns whether that took an edit. */
  requestStreamUsage?(edits: JsonEdits): boolean;
  buildTokenCountRequest?(body: JsonNode, route: string, modelId: string): TokenCountRequest;
}

/** An API that costs nothing, and is forwarded without a hold. */
export interface FreeEndpoint {
  method: "GET" | "POST";
  /** If it has a group, that is the id of a stored item, which only its owner may read. */
  routePattern: RegExp;
  /** The endpoint whose bodies it takes, if those can refer to stored items. */
  bodyEndpoint?: Endpoint;
  /** Set if some providers charge for it. */
  isFreeAt?(provider: Provider): boolean;
}

/** `applyOutputLimit` for an API that has one field for the limit. */
export function createOutputLimitSetter(path: Parameters<JsonEdits["set"]>[0]): Endpoint["applyOutputLimit"] {
  return (edits, loweredLimit) => {
    if (loweredLimit !== undefined) edits.set(path, loweredLimit);
    return loweredLimit;
  };
}

/** Splits a list of names that are separated by white space. */
export const createNameSet = (names: string): ReadonlySet<string> => new Set(names.trim().split(/\s+/));
