import { getKeyVariableName } from "../../config/environment";
import type { Settings } from "../../config/settings";
import { isSameMachine } from "../../lib/host-name";
import { formatScope } from "../alerts/templates/operator-terms";
import type { Door, Doors } from "./doors";
import type { Freezes } from "./freezes";
import { createRefusal, type Refusal } from "./refusal";
import { getScopes, getWildcardScope, listTagScopes, type Scope, type TaggedSpender } from "./scope";

/** The checks that decide whether a door may be used at all, whatever a call costs. */
export class DoorAccess {
  constructor(
    private readonly doors: Doors,
    private readonly freezes: Freezes,
    private readonly settings: Pick<Settings, "machineId" | "keys">,
  ) {}

  findProviderKey({ keyRef }: Door): string | undefined {
    return this.settings.keys.get(getKeyVariableName(keyRef));
  }

  findLiveDoor(name: string): Door | Refusal {
    const door = this.doors.find(name);
    if (!door) return createRefusal("not-live", `There is no door named ${name}.`);
    if (door.live) return door;
    return createRefusal("not-live", `Door ${name} is not live. The operator can run: purser go-live ${name}`);
  }

  checkProviderKey(door: Door): Refusal | undefined {
    if (door.free || this.findProviderKey(door) !== undefined) return undefined;
    const fix = `The operator can set ${getKeyVariableName(door.keyRef)} in the worker's .env, then run: purser reload`;
    return createRefusal("not-live", `Door ${door.name} has no provider key. ${fix}`);
  }

  /** A free door that sends a key may cost money that no cap counts, so a freeze stops it too. */
  checkAuthority(door: Door, spender: Omit<TaggedSpender, "keyRef">): Refusal | undefined {
    if (door.free && this.findProviderKey(door) === undefined) return undefined;
    const frozenScope = this.freezes.isAnyFrozen
      ? this.findFrozenScope({ ...spender, keyRef: door.keyRef })
      : undefined;
    if (frozenScope)
      return createRefusal(
        "frozen",
        `Spending is frozen for ${formatScope(frozenScope)}. Only the operator can unfreeze it.`,
      );

    const { machineId } = this.settings;
    if (door.free || isSameMachine(door.machineId, machineId)) return undefined;
    return createRefusal(
      "no-cap-slice",
      `Door ${door.name} went live on machine "${door.machineId}", and this is "${machineId}". ` +
        `Once the other has stopped spending, the operator can run here: purser go-live ${door.name}`,
    );
  }

  private findFrozenScope(spender: TaggedSpender): Scope | undefined {
    const tagScopes = listTagScopes(spender.tags);
    const scopes = [...getScopes(spender), ...tagScopes, ...tagScopes.map(getWildcardScope)];
    return scopes.find((scope) => this.freezes.isFrozen(scope));
  }
}
