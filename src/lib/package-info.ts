/** Reads Purser's own package.json. */
export function readPackageInfo(): Record<"version" | "description", string> {
  return require("purser/package.json") as Record<"version" | "description", string>; // eslint-disable-line @typescript-eslint/no-var-requires
}
