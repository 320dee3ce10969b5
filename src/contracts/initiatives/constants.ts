export const INITIATIVE_STATUSES = ["active", "completed", "archived", "abandoned"] as const;

export const PHASE_STATUSES = ["pending", "in-progress", "done", "blocked"] as const;
