// Runs before a page's own policy and scripts. It keeps what a console would show as an error,
// and each request, since the policy refuses them all.
window.watchedFaults = [];
(() => {
    const keep = text => window.watchedFaults.push(String(text));
    const print = console.error;
    console.error = (...parts) => {
        keep(parts.join(" "));
        print(...parts);
    };
    addEventListener("error", event => keep(event.message));
    addEventListener("unhandledrejection", event => keep(event.reason));
    addEventListener("securitypolicyviolation", event => keep(`${event.violatedDirective} ${event.blockedURI}`));
})();
