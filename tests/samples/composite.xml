<?xml version="1.0"?>
<PhoronixTestSuite>
<System><Identifier>A &amp; B</Identifier><Hardware>Processor: Xeon (8 Cores), Disk: 1TB</Hardware><Software>Kernel: 6.1</Software><JSON>{"security":"mds: Not affected + spectre_v2: IBRS"}</JSON></System>
<System><Identifier>new</Identifier><Hardware>Processor: Xeon (8 Cores)</Hardware><Software>Kernel: 6.2</Software></System>
<Result><Identifier>pts/db-1.2.3</Identifier><Title>DB</Title><Description>Fill</Description><Scale>Op/s</Scale><Proportion>HIB</Proportion><DisplayFormat>BAR_GRAPH</DisplayFormat><Data>
<Entry><Identifier>A &amp; B</Identifier><Value>10.3</Value><RawString>10:10.5:10.5</RawString></Entry>
<Entry><Identifier>new</Identifier><Value>12</Value><RawString>11.9:12:12.1</RawString></Entry>
</Data></Result>
<Result><Identifier>pts/once-1.0.0</Identifier><Title>Once</Title><Scale>s</Scale><Proportion>LIB</Proportion><DisplayFormat>BAR_GRAPH</DisplayFormat><Data>
<Entry><Identifier>A &amp; B</Identifier><Value>7</Value></Entry>
<Entry><Identifier>new</Identifier><Value/><JSON>{"error":"it crashed"}</JSON></Entry>
</Data></Result>
</PhoronixTestSuite>
