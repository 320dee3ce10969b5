import { Store } from "./store";

type Theme = "light" | "dark";

const STORAGE_KEY = "purser-theme";
const darkSchemeQuery = matchMedia("(prefers-color-scheme: dark)");

const getSystemTheme = (): Theme => (darkSchemeQuery.matches ? "dark" : "light");
const getPreferredTheme = (): Theme => (localStorage.getItem(STORAGE_KEY) as Theme | null) ?? getSystemTheme();

export const themeStore = new Store(getPreferredTheme());

function applyPreferredTheme(): void {
  document.documentElement.dataset.theme = getPreferredTheme();
  themeStore.set(getPreferredTheme());
}

export function startThemeTracking(): void {
  applyPreferredTheme();
  darkSchemeQuery.addEventListener("change", applyPreferredTheme);
}

/** Switching to the system's theme removes the preference, so that the page follows the system again. */
export function toggleTheme(): void {
  const theme = themeStore.value === "dark" ? "light" : "dark";
  if (theme === getSystemTheme()) localStorage.removeItem(STORAGE_KEY);
  else localStorage.setItem(STORAGE_KEY, theme);
  applyPreferredTheme();
}
