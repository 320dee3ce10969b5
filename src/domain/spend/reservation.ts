import type { FileSettings } from "../../config/settings-schema";
import type { ReserveRequest } from "../../contracts/calls";
import type { ChainLink } from "../../contracts/common";
import type { Tags } from "../../contracts/tags";
import { createValidationError } from "../../lib/errors";
import type { BillingTraits, RequestCostProfile } from "../pricing/request-cost-profile";
import { mergeTags } from "./call-tags";
import type { Scope } from "./scope";

interface ReservationBase {
  agent: string;
  tokenId: number;
  childToken?: { id: string; tokenHash: string };
  /** A chain's refusal lists the reason of each door. */
  isChain: boolean;
  flowId?: string;
  stepName?: string;
  tags: Tags | null;
}

/** A request for a hold from a caller that states its own token counts. */
export interface DeclaredReservation extends ReservationBase {
  kind: "declared";
  links: readonly ChainLink[];
  reserveId?: string;
  inputTokens: number;
  maxOutputTokens?: number;
}

export interface ProxiedLink extends ChainLink {
  /** What the provider calls the model. It differs from `modelId`, which selects the price, for an Azure deployment. */
  providerModelId: string;
  traits: BillingTraits;
  /** An upper bound on the input, from the provider's token count. Null if the provider gave none when asked. */
  countedTokens?: number | null;
}

/** When the proxy may lower a call's output limit. */
export interface OutputLimitPolicy {
  /**
   * `default` lowers it until the call takes a fraction of the remaining budget, `if-needed` only if the call would
   * not fit otherwise, and `never` leaves it.
   */
  lowering: "default" | "if-needed" | "never";
  /** The agent's `clampOutput`. It is `deferred` until counting tokens and every door of a chain have been tried. */
  clamping: "off" | "deferred" | "on";
}

/** A request for a hold from the proxy, which derives the bound from the request's body. */
export interface ProxiedReservation extends ReservationBase {
  kind: "proxied";
  links: readonly ProxiedLink[];
  profile: RequestCostProfile;
  outputLimitPolicy: OutputLimitPolicy;
  /** The proxy will try again, so a refusal raises no alert and parks no flow. */
  isTentative: boolean;
  /** Budget that must stay unbooked and unheld by this call, for earlier calls that have waited long. */
  reservedBudgets: readonly { scope: Scope; nanos: bigint }[];
}

/** Plain data, so that admission is a function of it and of stored state. */
export type Reservation = DeclaredReservation | ProxiedReservation;

function resolveLinks({ door, modelId, chain }: ReserveRequest, chains: FileSettings["chains"]): readonly ChainLink[] {
  if (chain === undefined) {
    if (door !== undefined && modelId !== undefined) return [{ door, modelId }];
    throw createValidationError(door === undefined ? "door" : "modelId", "is required, unless a chain is given");
  }
  if (door !== undefined || modelId !== undefined)
    throw createValidationError("chain", "cannot be given together with door or modelId");
  const links = typeof chain === "string" ? chains.get(chain) : chain;
  if (!links) throw createValidationError("chain", `purser.yaml has no chain named ${String(chain)}`);
  return links;
}

export function createDeclaredReservation(
  request: ReserveRequest,
  caller: { name: string } & Pick<ReservationBase, "tokenId" | "childToken" | "tags">,
  chains: FileSettings["chains"],
): DeclaredReservation {
  return {
    kind: "declared",
    agent: caller.name,
    tokenId: caller.tokenId,
    childToken: caller.childToken,
    links: resolveLinks(request, chains),
    isChain: request.chain !== undefined,
    reserveId: request.reserveId,
    flowId: request.flowId,
    stepName: request.stepName,
    tags: mergeTags(caller.tags, request.tags, "tags"),
    inputTokens: request.inputTokens,
    maxOutputTokens: request.maxOutputTokens ?? undefined,
  };
}
