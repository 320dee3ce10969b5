import { getAdminKeyVariableName, getKeyVariableName } from "../../config/environment";
import type { Door } from "../../domain/spend/doors";
import { hashSecret } from "../../lib/secrets";
import type { BillingApi } from "../../providers/billing-api";
import type { ProviderDescriptor } from "../../providers/descriptor";
import { getWireProvider, resolveProvider } from "../../providers/registry";

/** API keys by environment variable name. */
type ApiKeys = ReadonlyMap<string, string>;

/** One bill at a provider, and the doors whose calls it covers. */
export interface BillingAccount {
  /** The key of its stored state. */
  id: string;
  provider: ProviderDescriptor;
  api: BillingApi;
  baseUrl: string;
  key: string;
  doorNames: string[];
}

export interface BillingAccountGroups {
  accounts: BillingAccount[];
  unreconciledDoors: { door: string; reason: string }[];
}

/** A door to an unknown host, such as a gateway, uses its wire format's billing API if it has an admin key. */
function getBillingProvider(door: Door, keys: ApiKeys): ProviderDescriptor {
  const provider = resolveProvider(door);
  return provider.isGeneric && keys.has(getAdminKeyVariableName(door.name)) ? getWireProvider(door.wire) : provider;
}

/** Returns the admin key of `door`, or else that of a door with the same provider and `keyRef`. */
function findAdminKey(door: Door, allDoors: Door[], keys: ApiKeys): string | undefined {
  const providerName = getBillingProvider(door, keys).name;
  const siblingDoors = allDoors.filter(
    (other) => other.keyRef === door.keyRef && getBillingProvider(other, keys).name === providerName,
  );
  return [door, ...siblingDoors]
    .map(({ name }) => keys.get(getAdminKeyVariableName(name)))
    .find((key) => key !== undefined);
}

/** Doors share an account if their bills are read from the same provider with the same key. */
export function groupDoorsByAccount(doors: Door[], keys: ApiKeys): BillingAccountGroups {
  const accounts: BillingAccount[] = [];
  const unreconciledDoors: BillingAccountGroups["unreconciledDoors"] = [];
  for (const door of doors) {
    const provider = getBillingProvider(door, keys);
    const api = provider.billing;
    if (!api) {
      unreconciledDoors.push({ door: door.name, reason: "its provider has no cost report that Purser can read" });
      continue;
    }
    const isKeyScoped = api.accountScope === "api-key";
    const keyVariable = isKeyScoped ? getKeyVariableName(door.keyRef) : getAdminKeyVariableName(door.name);
    const key = keys.get(keyVariable) ?? findAdminKey(door, doors, keys);
    if (!key) {
      unreconciledDoors.push({ door: door.name, reason: `${keyVariable} is not set` });
      continue;
    }
    const sharedAccount = accounts.find((account) => account.provider.name === provider.name && account.key === key);
    if (sharedAccount) {
      sharedAccount.doorNames.push(door.name);
      continue;
    }
    const id = `${provider.name} ${isKeyScoped ? hashSecret(key).slice(0, 16) : door.name}`;
    accounts.push({ id, provider, api, baseUrl: door.baseUrl, key, doorNames: [door.name] });
  }
  return { accounts, unreconciledDoors };
}
