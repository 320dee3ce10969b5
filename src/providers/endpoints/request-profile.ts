import type { IncomingHttpHeaders } from "node:http";
import type { RequestCostProfile } from "../../domain/pricing/request-cost-profile";
import { PurserError } from "../../lib/errors";
import type { JsonNode } from "../../lib/json/json-node";
import type { Endpoint } from "./endpoint";
import { ProfileBuilder } from "./profile-builder";
import { sanitizeName } from "./request-fields";

const MAX_TOP_LEVEL_FIELDS = 256;
const MILLION_TOKEN_CONTEXT_BETA = /^beta:context-1m/;

/** Each vendor has its own header, such as `anthropic-beta`, `x-anthropic-beta` or `x-codex-beta-features`. */
function listBetaFeatures(headers: IncomingHttpHeaders): string[] {
  const betaHeaders = Object.keys(headers).filter((header) => header.includes("beta"));
  const names = betaHeaders.flatMap((header) => String(headers[header]).split(","));
  return names.map((name) => `beta:${sanitizeName(name.trim()).toLowerCase()}`);
}

/** Returns everything in a request that affects its cost. */
export async function buildRequestProfile(
  endpoint: Endpoint,
  { body, route, headers }: { body: JsonNode; route: string; headers: IncomingHttpHeaders },
): Promise<RequestCostProfile> {
  const fields = body.getEntries(MAX_TOP_LEVEL_FIELDS + 1);
  if (fields.length > MAX_TOP_LEVEL_FIELDS)
    throw new PurserError("too_large", `body: has more than ${MAX_TOP_LEVEL_FIELDS} top-level fields`);

  const builder = new ProfileBuilder(body);
  endpoint.readRequest(builder, body, route);
  const profile = await builder.finish();

  const features = listBetaFeatures(headers);
  if (features.some((feature) => MILLION_TOKEN_CONTEXT_BETA.test(feature))) profile.requestedContextTokens = 1_000_000;
  for (const [name, value] of fields) {
    // A field that is false, null or empty enables nothing, and must not verify the calls that set it.
    if (!endpoint.knownFields.has(name) && value.isSet) features.push(sanitizeName(name));
  }
  profile.unknownFeatures = features.sort();
  return profile;
}
