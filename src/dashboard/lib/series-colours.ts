import { assignColours } from "../../lib/series-colours";
import { useDashboard } from "./context";
import { useStore } from "./store";
import { themeStore } from "./theme";

// Lighter shades of the two colours that are too dark for the dark theme's surfaces.
const DARK_THEME_COLOURS: Record<string, string> = { "#332288": "#7565D6", "#882255": "#B8447E" };

/** Returns the colour that the chat's charts would give each of at most ten `names` of one grouping. */
export function useSeriesColours(names: string[], grouping: string): Map<string, string> {
  const { agentNamesByAge } = useDashboard().status;
  const isDark = useStore(themeStore) === "dark";
  const getKey = (name: string): string => (/^(tag:|flow$)/.test(grouping) ? name : name.toLowerCase());
  const colours = assignColours(names.map(getKey), grouping === "agent" ? [...agentNamesByAge, "admin"] : []);
  return new Map(
    names.map((name) => {
      const colour = colours.get(getKey(name))!;
      return [name, (isDark && DARK_THEME_COLOURS[colour]) || colour];
    }),
  );
}
