/** Returns the prices whose door or model id contains every word, in any letter case. */
export function searchPrices<Price extends { door: string; modelId: string }>(
  prices: Price[],
  words: string[],
): Price[] {
  return prices.filter(({ door, modelId }) =>
    words.every((word) => `${door} ${modelId}`.toLowerCase().includes(word.toLowerCase())),
  );
}
