import type { JSX } from "preact";
import { useRoute } from "../../lib/route";
import { FlowDetail } from "./flow-detail";
import { FlowList } from "./flow-list";

export function FlowsScreen(): JSX.Element {
  const { id } = useRoute().parameters;
  return id ? <FlowDetail flowId={id} /> : <FlowList />;
}
