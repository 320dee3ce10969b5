import { createHash } from "node:crypto";

/** A deterministic generator: the same `seed` produces the same sequence. */
export function createSeededRandom(seed: number | string) {
  let drawCount = 0;
  const nextInteger = (limit: number) =>
    createHash("md5").update(`${seed} ${drawCount++}`).digest().readUInt32BE() % limit;
  return {
    nextInteger,
    chooseOneIn: (denominator: number) => nextInteger(denominator) === 0,
    pick: <T>(items: readonly T[]): T | undefined => items[nextInteger(Math.max(1, items.length))],
  };
}
