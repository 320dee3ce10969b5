/** Returns the compiled file of `moduleName`, such as `src/lib/clock`. Threads and child processes cannot load TypeScript. */
export function resolveBuiltModule(moduleName: string): string {
  return require.resolve(`#built/${moduleName}`);
}
