import type { Cancel } from "./clock";

/** An event emitter for a single event, whose listeners receive `Args`. */
export class TypedEvent<Args extends unknown[] = []> {
  private readonly listeners = new Set<(...args: Args) => void>();

  subscribe(listener: (...args: Args) => void): Cancel {
    this.listeners.add(listener);
    return () => this.listeners.delete(listener);
  }

  readonly emit = (...args: Args): void => {
    for (const listener of this.listeners) listener(...args);
  };
}
