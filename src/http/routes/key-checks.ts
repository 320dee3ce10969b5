import { keyChecksSchema } from "../../contracts/status";
import { checkProviderKeys, type KeyCheckDependencies } from "../../operations/key-checks";
import type { App } from "../app";

export type KeyCheckRouteDependencies = KeyCheckDependencies;

export function registerKeyCheckRoutes(app: App, dependencies: KeyCheckRouteDependencies): void {
  app.post(
    "/key-checks",
    { schema: { summary: "Check each provider key with a free request", response: { 200: keyChecksSchema } } },
    () => checkProviderKeys(dependencies),
  );
}
