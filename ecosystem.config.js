module.exports = {
  apps: [
    {
      name: "purser",
      script: "dist/src/main.js",
      cwd: __dirname,
      // Only in cluster mode does `pm2 reload` start the successor first, and keep the port open between the two.
      exec_mode: "cluster",
      instances: 1,
      merge_logs: true,
      wait_ready: true,
      listen_timeout: 15_000,
      // Longer than the 10 minutes that open calls get after a handover.
      kill_timeout: 610_000,
      // pm2 logs a line each time it finds that the stopping process is still running.
      kill_retry_time: 500,
      // Without a backoff, pm2 gives up after sixteen quick crashes.
      exp_backoff_restart_delay: 100,
    },
  ],
};
