import type { ContextBand, PricePoint } from "../../contracts/price-point";

type LongContext = PricePoint["longContext"];

/** Sorted by `aboveTokens`. */
export function listContextBands(longContext: LongContext): ContextBand[] {
  if (!longContext) return [];
  const { higherBands = [], ...firstBand } = longContext;
  return [firstBand, ...higherBands].sort((a, b) => a.aboveTokens - b.aboveTokens);
}

/** `bands` must be sorted by `aboveTokens`. */
export function buildLongContext([firstBand, ...higherBands]: ContextBand[]): LongContext {
  return firstBand && higherBands.length > 0 ? { ...firstBand, higherBands } : firstBand;
}

export function mapContextBands(longContext: LongContext, convert: (band: ContextBand) => ContextBand): LongContext {
  return buildLongContext(listContextBands(longContext).map(convert));
}
