import type { CallListRequest, CallView } from "../contracts/calls";
import type { Agents } from "../domain/auth/agents";
import type { Calls } from "../domain/spend/calls";
import { END_OF_TIME, hasFilter } from "./summaries/query";
import type { Summaries } from "./summaries/summaries";

export interface CallListingDependencies {
  agents: Agents;
  calls: Calls;
  summaries: Summaries;
}

/** Returns one page of the calls that match `request`, including open ones. */
export async function listCalls(
  { agents, calls, summaries }: CallListingDependencies,
  { sort = "time", limit, before, beforeSeq, ...selection }: CallListRequest,
): Promise<CallView[]> {
  const agent = selection.agent && (agents.findCanonicalName(selection.agent) ?? selection.agent);
  const page = { limit, before, beforeSeq, agent };
  const { from, to, filter = {} } = summaries.buildQuery(selection);
  // The ledger's own indexes give the newest calls of an agent, with no need for the task process.
  if (sort === "time" && from === 0 && to === END_OF_TIME && !hasFilter({ ...filter, agent: undefined }))
    return calls.list(page);
  const beforeId = await calls.findCursorId(page);
  return calls.listByIds(await summaries.searchCallIds({ from, to, filter, sort, limit, beforeId }));
}
