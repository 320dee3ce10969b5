import type { JSX } from "preact";
import type { Tags } from "../../contracts/tags";
import { splitScope } from "../lib/budgets";
import { useSeriesColours } from "../lib/series-colours";
import { Badge } from "./layout";

export const Swatch = ({ colour }: { colour: string }): JSX.Element => (
  <span class="swatch" style={{ backgroundColor: colour }} />
);

export function AgentName({ name }: { name: string }): JSX.Element {
  const colours = useSeriesColours([name], "agent");
  return (
    <span class="name">
      <Swatch colour={colours.get(name)!} />
      {name}
    </span>
  );
}

export function ScopeName({ scope }: { scope: string }): JSX.Element {
  const { kind, name } = splitScope(scope);
  if (kind === "agent") return <AgentName name={name} />;
  return (
    <span class="name">
      {kind !== "all" && <Badge>{kind}</Badge>}
      <bdi>{name}</bdi>
    </span>
  );
}

export function TagList({ tags }: { tags: Tags }): JSX.Element | null {
  const entries = Object.entries(tags);
  return entries.length === 0 ? null : (
    <span class="badge-list">
      {entries.map(([key, value]) => (
        <Badge key={key}>{`${key}=${value}`}</Badge>
      ))}
    </span>
  );
}
