/**
 * An unordered set for short-lived items. A long-lived `Set` leaves its entries in each table that it outgrows, so V8
 * promotes them to the old generation, with the requests that they reference.
 */
export class SlotSet<Item> {
  private readonly slots: (Item | undefined)[] = [];
  private readonly freeIndexes: number[] = [];

  get size(): number {
    return this.slots.length - this.freeIndexes.length;
  }

  /** Returns the function that removes `item`, which must be called at most once. */
  add(item: Item): () => void {
    const index = this.freeIndexes.pop() ?? this.slots.length;
    this.slots[index] = item;
    return () => {
      this.slots[index] = undefined;
      this.freeIndexes.push(index);
    };
  }

  listItems(): Item[] {
    return this.slots.filter((item) => item !== undefined);
  }
}
