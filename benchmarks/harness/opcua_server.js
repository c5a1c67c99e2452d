// A node-opcua server for the tests and the benchmarks: node opcua_server.js PORT CONTROL_PORT
// It is steered over HTTP: POST /COMMAND with the arguments as a JSON list.
const http = require("node:http");
const ua = require("node-opcua");

const [port, controlPort] = process.argv.slice(2).map(Number);
const tags = new Map(); // by name; they outlast a restart
let server, ticker;

function install(name, tag) {
  const space = server.engine.addressSpace;
  const namespace = space.getNamespace("urn:press");
  const access = tag.readOnly ? "CurrentRead" : "CurrentRead | CurrentWrite";
  const folder = tag.folder
    ? namespace.findNode(`s=${tag.folder}`) ??
      namespace.addFolder(space.rootFolder.objects, { browseName: tag.folder, nodeId: `s=${tag.folder}` })
    : space.rootFolder.objects;
  const node = (tag.node = namespace.addVariable({
    organizedBy: folder,
    browseName: name,
    nodeId: `s=${name}`,
    dataType: tag.type,
    valueRank: Array.isArray(tag.value) ? 1 : -1,
    accessLevel: access,
    userAccessLevel: access,
    minimumSamplingInterval: 0,
  }));
  const write = node.writeValue.bind(node);
  node.writeValue = (context, data, ...rest) => {
    tag.writes.push({ value: data.value.value, type: ua.DataType[data.value.dataType], stamped: !!data.sourceTimestamp });
    return write(context, data, ...rest);
  };
  set(tag, tag.value);
}

function set(tag, value, status = "Good") {
  tag.value = value;
  const arrayType = Array.isArray(value) ? ua.VariantArrayType.Array : ua.VariantArrayType.Scalar;
  const variant = { dataType: tag.type, arrayType, value: value === "NaN" ? NaN : value };
  tag.node.setValueFromSource(variant, ua.StatusCodes[status], new Date());
}

async function start(namespacesBefore = []) {
  server = new ua.OPCUAServer({
    port,
    host: "127.0.0.1",
    hostname: "127.0.0.1",
    serverCertificateManager: new ua.OPCUACertificateManager({ rootFolder: "pki", automaticallyAcceptUnknownCertificate: true }),
    userCertificateManager: new ua.OPCUACertificateManager({ rootFolder: "users" }),
    securityPolicies: ["None", "Basic256Sha256", "Aes256_Sha256_RsaPss"].map((name) => ua.SecurityPolicy[name]),
    userManager: { isValidUser: (name, password) => name === "operator" && password === "open sesame" },
    maxConnectionsPerEndpoint: 100,
    serverCapabilities: { maxSessions: 200, maxSubscriptions: 500, minSupportedSampleRate: 0, operationLimits: { maxNodesPerRead: 500 } },
  });
  await server.initialize();
  for (const uri of [...namespacesBefore, "urn:press"]) server.engine.addressSpace.registerNamespace(uri);
  tags.forEach((tag, name) => install(name, tag));
  await server.start();
}

const sessions = () => Object.values(server.engine._sessions);
const subscriptions = () => sessions().flatMap((session) => session.publishEngine?.subscriptions ?? []);

const commands = {
  add(added) {
    for (const [name, tag] of Object.entries(added)) {
      if (tags.has(name)) server.engine.addressSpace.deleteNode(tags.get(name).node);
      tags.set(name, { ...tag, writes: [] });
      install(name, tags.get(name));
    }
  },
  async set(name, values, status) {
    for (const value of values) {
      set(tags.get(name), value, status);
      await new Promise((done) => setTimeout(done, 2));
    }
  },
  // Each second, every tag goes up by one.
  tick(times) {
    let count = 0;
    clearInterval(ticker);
    ticker = setInterval(() => {
      if (++count === times) clearInterval(ticker);
      tags.forEach((tag) => set(tag, tag.value + 1));
    }, 1000);
  },
  writes: (name) => tags.get(name).writes,
  sessions: () => sessions().map((session) => session.nodeId.toString()),
  subscriptions: () => subscriptions().map((subscription) => subscription.id),
  dropSubscriptions: () => subscriptions().forEach((one) => one.$session.deleteSubscription(one.id)),
  certificate: () => server.getCertificate().toString("base64"),
  async restart(namespacesBefore) {
    await server.shutdown(0);
    await start(namespacesBefore);
  },
};

async function answer(request, response) {
  const chunks = await request.toArray();
  try {
    const result = await commands[request.url.slice(1)](...JSON.parse(Buffer.concat(chunks)));
    response.end(JSON.stringify(result ?? null));
  } catch (error) {
    response.writeHead(500).end(error.stack);
  }
}

start().then(() => http.createServer(answer).listen(controlPort, "127.0.0.1"));
