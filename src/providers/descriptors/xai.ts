import { asAmount } from "../../lib/json/json-value";
import type { ProviderDescriptor } from "../descriptor";

const TICKS_PER_USD = 1e10;

export const descriptor: ProviderDescriptor = {
  name: "xai",
  displayName: "xAI",
  wire: "openai",
  baseUrl: "https://api.x.ai",
  hasUnboundedReasoning: true,
  usageFields: {
    readStatedCost({ cost_in_usd_ticks }) {
      const ticks = asAmount(cost_in_usd_ticks);
      return ticks === undefined ? undefined : { usd: ticks / TICKS_PER_USD };
    },
  },
};
