import { useEffect, useState } from "preact/hooks";

const DEBOUNCE_DELAY_MS = 250;

/** Follows `value` once it has stopped changing, so that typing sends one request. */
export function useDebouncedValue<Value>(value: Value): Value {
  const [debouncedValue, setDebouncedValue] = useState(value);
  useEffect(() => {
    const timer = setTimeout(() => setDebouncedValue(value), DEBOUNCE_DELAY_MS);
    return () => clearTimeout(timer);
  }, [value]);
  return debouncedValue;
}
