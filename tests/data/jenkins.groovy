// Runs a Jenkinsfile in plain Groovy, with the few steps and classes that it uses written out.
def shell = new GroovyShell()
[
    '@interface NonCPS {}',
    '''package hudson.slaves
       class OfflineCause { static class ByCLI { String why; ByCLI(why) { this.why = why } } }''',
    '''package jenkins.model
       class Jenkins {
           static get() { new Jenkins() }
           def getComputer(name) { this }
           void setTemporarilyOffline(offline, cause) { println "OFFLINE ${cause.why}" }
       }''',
].each { shell.classLoader.parseClass(it) }
[
    env: [NODE_NAME: 'n1'],
    node: { label, body -> body() },
    stage: { name, body -> body() },
    sh: { ['sh', '-c', it.script].execute().waitFor() },
    junit: { assert new File(it).length() },
    readFile: { new File(it).text },
    error: { println it; System.exit(0) },
].each { name, step -> shell.setVariable(name, step) }
shell.evaluate(new File(args[0]).text)
