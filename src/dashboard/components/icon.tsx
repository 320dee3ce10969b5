import type { JSX } from "preact";

const CIRCLE = "M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18Z";

const ICON_PATHS = {
  overview: "M4 4h7v9H4ZM15 4h5v5h-5ZM15 13h5v7h-5ZM4 17h7v3H4Z",
  spend: "M4 4v16h16M9 16v-4M13.5 16V8M18 16v-6",
  budgets: "M4 7v11a2 2 0 0 0 2 2h14V9H6a2 2 0 0 1 0-4h11v4M16 14.5h.01",
  flows: "M4 4h6v6H4ZM14 14h6v6h-6ZM7 10v4a3 3 0 0 0 3 3h4",
  initiatives: "M6 21V4h12l-2.5 4.5L18 13H6",
  prices: "M4 4h7.5l9 9-7.5 7.5-9-9ZM8.5 8.5h.01",
  activity: "M3 12h4l3-7 4 14 3-7h4",
  freeze: "M12 3v18M4.2 7.5l15.6 9M4.2 16.5l15.6-9M9.5 4.5 12 7l2.5-2.5M9.5 19.5 12 17l2.5 2.5",
  sun: "M12 8a4 4 0 1 0 0 8 4 4 0 0 0 0-8ZM12 3v1.5M12 19.5V21M3 12h1.5M19.5 12H21M5.6 5.6l1.1 1.1M17.3 17.3l1.1 1.1M5.6 18.4l1.1-1.1M17.3 6.7l1.1-1.1",
  moon: "M20 14.5A8.5 8.5 0 1 1 9.5 4 7 7 0 0 0 20 14.5Z",
  signOut: "M10 4H5v16h5M15 8l4 4-4 4M19 12H10",
  warning: "M12 4 2.5 20h19ZM12 10v4.5M12 17.3h.01",
  info: `${CIRCLE}M12 11v5M12 8h.01`,
  success: `${CIRCLE}M8.5 12.3l2.5 2.5 4.5-5`,
  clock: `${CIRCLE}M12 7.5V12l3 2`,
  check: "M5 12.5l4.5 4.5L19 7.5",
  close: "M6 6l12 12M18 6 6 18",
  plus: "M12 5v14M5 12h14",
  search: "M10.5 4a6.5 6.5 0 1 0 0 13 6.5 6.5 0 0 0 0-13ZM15.5 15.5 20 20",
  download: "M12 4v11M7.5 10.5 12 15l4.5-4.5M5 20h14",
  refresh: "M19.5 14a8 8 0 1 1-1.5-7.5L20 9M20 4v5h-5",
  previous: "M14.5 6l-6 6 6 6",
  next: "M9.5 6l6 6-6 6",
  up: "M6 14.5l6-6 6 6",
  lock: "M5 11h14v9H5ZM8 11V8a4 4 0 0 1 8 0v3",
  copy: "M9 9h11v11H9ZM5 15H4V4h11v1",
  empty: "M3 13l3-8h12l3 8v6H3ZM3 13h5l1.5 2.5h5L16 13h5",
};

export type IconName = keyof typeof ICON_PATHS;

export function Icon({ name }: { name: IconName }): JSX.Element {
  return (
    <svg class="icon" viewBox="0 0 24 24" aria-hidden="true">
      <path d={ICON_PATHS[name]} />
    </svg>
  );
}
