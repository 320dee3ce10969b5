const isPlainObject = (value: unknown): value is Record<string, unknown> =>
  typeof value === "object" && value !== null && Object.getPrototypeOf(value) === Object.prototype;

/**
 * Makes `target` deeply equal to `source`. Nested plain objects and maps keep their identity, so a reference to one
 * of them sees the new values. Arrays and the values of maps are replaced.
 */
export function assignInPlace<T extends object>(target: T, source: T): void {
  for (const key of Object.keys(target)) if (!(key in source)) Reflect.deleteProperty(target, key);
  for (const [key, value] of Object.entries(source)) {
    const currentValue: unknown = Reflect.get(target, key);
    if (currentValue === value) continue;
    if (currentValue instanceof Map && value instanceof Map) {
      currentValue.clear();
      for (const [entryKey, entryValue] of value) currentValue.set(entryKey, entryValue);
    } else if (isPlainObject(currentValue) && isPlainObject(value)) assignInPlace(currentValue, value);
    else Reflect.set(target, key, value);
  }
}
