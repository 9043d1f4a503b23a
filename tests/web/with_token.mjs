// The conformance tool has no option for a token, so this adds one to each request that its process makes.
import { subscribe } from "node:diagnostics_channel";
import http from "node:http";
import { syncBuiltinESMExports } from "node:module";

const bearer = `Bearer ${process.env.TOKEN}`;

subscribe("undici:request:create", ({ request }) => request.addHeader("authorization", bearer));

const { request } = http;
http.request = (...given) => request(...given).setHeader("authorization", bearer);
syncBuiltinESMExports();
