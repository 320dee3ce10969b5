import { createContext } from "preact";
import { useContext } from "preact/hooks";
import type { Status } from "../../contracts/status";

export interface DashboardState {
  /** False for a viewer, who can change nothing. */
  isOperator: boolean;
  status: Status;
}

export const DashboardContext = createContext<DashboardState | undefined>(undefined);

export const useDashboard = (): DashboardState => useContext(DashboardContext)!;
