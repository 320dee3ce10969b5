// Preloaded into Portkey's gateway, which would otherwise listen on every interface. Prints the bound port.
const net = require("node:net");

const { listen } = net.Server.prototype;
net.Server.prototype.listen = function (...args) {
  this.once("listening", () => console.log(this.address().port));
  return listen.call(
    this,
    { port: 0, host: "127.0.0.1", backlog: 4096 },
    args.find((arg) => typeof arg === "function"),
  );
};
