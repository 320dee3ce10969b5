import { useLayoutEffect, useState } from "preact/hooks";

/** A value that any module can set, and that components can subscribe to with `useStore`. */
export class Store<Value> {
  private readonly listeners = new Set<(value: Value) => void>();

  constructor(private currentValue: Value) {}

  get value(): Value {
    return this.currentValue;
  }

  set(value: Value): void {
    this.currentValue = value;
    for (const listener of [...this.listeners]) listener(value);
  }

  /** Returns the function that unsubscribes. */
  subscribe(listener: (value: Value) => void): () => void {
    this.listeners.add(listener);
    return () => this.listeners.delete(listener);
  }
}

export function useStore<Value>(store: Store<Value>): Value {
  const [, setRenderedValue] = useState(store.value);
  // A passive effect would subscribe only after the next paint, and delay every change until then.
  useLayoutEffect(() => {
    // The value may have changed between the render and this effect.
    setRenderedValue(store.value);
    return store.subscribe(setRenderedValue);
  }, [store]);
  return store.value;
}
