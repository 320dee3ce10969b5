import fs from "node:fs";
import path from "node:path";
import { type AuthScheme, type DoorSettings, WIRE_FORMATS, type WireFormat } from "../config/settings-schema";
import { resolveBuiltModule } from "../lib/built-module";
import type { ProviderDescriptor, SdkSettings } from "./descriptor";

/** A descriptor with its defaults applied, for one door. */
export interface Provider extends ProviderDescriptor {
  auth: AuthScheme;
  priceListName: string;
  sdk: SdkSettings;
  /** No descriptor matches the door, so only its wire format is known. */
  isGeneric: boolean;
}

const DEFAULT_AUTH: Record<WireFormat, AuthScheme> = {
  openai: "bearer",
  anthropic: "x-api-key",
  gemini: "x-goog-api-key",
};

/** Loads every file of `descriptors/`, so that adding a provider needs no registration. */
function loadDescriptors(): ProviderDescriptor[] {
  const directory = path.join(path.dirname(resolveBuiltModule("src/providers/registry")), "descriptors");
  const files = fs.readdirSync(directory).filter((file) => file.endsWith(".js"));
  // eslint-disable-next-line @typescript-eslint/no-var-requires
  const modules = files.map((file) => require(path.join(directory, file)) as { descriptor: ProviderDescriptor });
  const getRank = ({ name, wire }: ProviderDescriptor): number =>
    name === wire ? WIRE_FORMATS.indexOf(wire) : WIRE_FORMATS.length;
  return modules.map(({ descriptor }) => descriptor).sort((a, b) => getRank(a) - getRank(b));
}

/** The providers that define a wire format come first, and the rest follow by name. */
export const PROVIDER_DESCRIPTORS: readonly ProviderDescriptor[] = loadDescriptors();

export const BUILT_IN_DOORS: ReadonlyMap<string, DoorSettings> = new Map(
  PROVIDER_DESCRIPTORS.flatMap(({ name, wire, baseUrl }) => (baseUrl ? [[name, { wire, baseUrl }] as const] : [])),
);

/** The provider that defines `wire`. */
export function getWireProvider(wire: WireFormat): ProviderDescriptor {
  return PROVIDER_DESCRIPTORS.find(({ name }) => name === wire)!;
}

/** The only function that identifies a door's provider: by its `provider`, then by the host of its `baseUrl`, then by its name. */
export function resolveProvider(door: DoorSettings & { name: string }): Provider {
  const { host } = new URL(door.baseUrl);
  const byHost = PROVIDER_DESCRIPTORS.find(
    ({ baseUrl, hosts }) => hosts?.includes(host) || (baseUrl !== undefined && new URL(baseUrl).host === host),
  );
  const descriptorName = door.provider ?? byHost?.name ?? door.name;
  const descriptor = PROVIDER_DESCRIPTORS.find(({ name }) => name === descriptorName);
  const { name = door.name, displayName = door.name, priceListName = name, billing } = descriptor ?? {};
  return {
    name,
    displayName,
    priceListName,
    billing,
    wire: door.wire,
    auth: DEFAULT_AUTH[door.wire],
    sdk: getWireProvider(door.wire).sdk!,
    isGeneric: descriptor === undefined,
    // The rest of a descriptor describes its own wire format, and a provider may also serve another.
    ...(descriptor?.wire === door.wire && descriptor),
    ...(door.auth && { auth: door.auth }),
  };
}

/** Returns the name and value of the header that carries `key`. */
export function buildAuthHeader({ auth }: Provider, key: string): [name: string, value: string] {
  return auth === "bearer" ? ["authorization", `Bearer ${key}`] : [auth, key];
}
