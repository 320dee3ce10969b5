import { randomUUID } from "node:crypto";

const SUFFIX_LENGTH = 12;

// The last 12 hex digits of a version 4 UUID are all random.
const generateRandomSuffix = (): string => randomUUID().slice(-SUFFIX_LENGTH);

/**
 * The row id allows a primary-key lookup. The random suffix makes the id unguessable, and distinguishes flows that
 * have the same row id before and after a restore.
 */
export const generateFlowId = (rowId: number): string => `f${rowId.toString(36)}-${generateRandomSuffix()}`;

/** Returns 0, which matches no row, if `flowId` is malformed. */
export const parseRowId = (flowId: string): number => parseInt(flowId.slice(1, 11), 36) || 0;

export const generateWaitInstanceId = (): string => `w${generateRandomSuffix()}`;

/** A pagination cursor has the format of a flow id, but does not reveal the id of the flow at `rowId`. */
export const createCursor = (rowId: number): string => `f${rowId.toString(36)}-${"0".repeat(SUFFIX_LENGTH)}`;
