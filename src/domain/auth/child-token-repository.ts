import type { Queryable } from "../../db/queryable";
import type { Tables } from "../../db/schema";
import type { Transaction } from "../../db/transaction";
import { TOKEN_ID_SEPARATOR } from "../spend/scope";

/** A row is deleted when its token is revoked, and some time after it expires. */
export type ChildTokenRow = Tables["childTokens"];

/** The id that the children of an agent's token have as their parent's. */
export const buildRootId = (agentTokenId: number): string => `t${agentTokenId}`;

export const parseAgentTokenId = (childTokenId: string): number => parseInt(childTokenId.slice(1), 10);

export const isDescendantId = (id: string, ancestorId: string): boolean =>
  id.startsWith(ancestorId + TOKEN_ID_SEPARATOR);

export function findChildToken({ tables }: Queryable, tokenHash: string): ChildTokenRow | undefined {
  return tables.childTokens.find(tokenHash);
}

export function listChildTokens({ tables }: Queryable): ChildTokenRow[] {
  return tables.childTokens.listLoaded();
}

/** Includes the tokens that have expired and are not yet deleted. */
export function countAgentChildTokens({ tables }: Queryable, agent: string): number {
  return tables.childTokens.indexes.byAgent.list(agent).length;
}

export function insertChildToken(transaction: Transaction, row: ChildTokenRow): void {
  transaction.put("childTokens", row);
}

export function deleteChildToken(transaction: Transaction, { tokenHash, agent }: ChildTokenRow): void {
  transaction.delete("childTokens", { tokenHash, agent });
}
