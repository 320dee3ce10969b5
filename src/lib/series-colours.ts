// Shared by the chat's charts and the dashboard, so that a name has the same colour in both.

// From the Okabe-Ito palette and Paul Tol's muted one, which are safe for colour blindness.
const PALETTE = [
  ...["#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9"],
  ...["#332288", "#D55E00", "#999933", "#882255", "#F0E442"],
];

/** The number of names that get their own series in a chart. */
export const MAX_SERIES_COUNT = 5;

/** The colour of the series that aggregates the remaining names. */
export const OTHERS_COLOUR = "#A0A6AD";

/** 32-bit FNV-1a. */
const hashName = (name: string): number =>
  [...name].reduce((hash, character) => Math.imul(hash ^ character.codePointAt(0)!, 16_777_619) >>> 0, 2_166_136_261);

/**
 * Returns a distinct colour for each of at most ten names, whatever their order. A name's colour follows its index in
 * `knownNames`, or else its hash. If two would share one, the name that comes later takes the next unused colour.
 */
export function assignColours(names: readonly string[], knownNames: readonly string[]): Map<string, string> {
  const getRank = (name: string): number =>
    knownNames.includes(name) ? knownNames.indexOf(name) : knownNames.length + hashName(name);
  const rankedNames = names
    .map((name) => ({ name, rank: getRank(name) }))
    .sort((first, second) => first.rank - second.rank);
  const namesByIndex = new Map<number, string>();
  const displacedNames = rankedNames.filter(
    ({ name, rank }) => namesByIndex.has(rank % PALETTE.length) || !namesByIndex.set(rank % PALETTE.length, name),
  );
  for (const { name, rank } of displacedNames) {
    let index = rank % PALETTE.length;
    while (namesByIndex.has(index)) index = (index + 1) % PALETTE.length;
    namesByIndex.set(index, name);
  }
  return new Map([...namesByIndex].map(([index, name]) => [name, PALETTE[index]!]));
}
