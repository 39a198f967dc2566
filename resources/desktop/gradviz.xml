<?xml version="1.0" encoding="UTF-8"?>
<mime-info xmlns="http://www.freedesktop.org/standards/shared-mime-info">
  <mime-type type="application/x-gradviz">
    <comment>gradviz recording</comment>
    <icon name="gradviz"/>
    <glob pattern="*.gradviz"/>
    <magic priority="70">
      <match type="string" offset="0" value="SQLite format 3">
        <match type="string" offset="68" value="GVIZ"/>
      </match>
    </magic>
  </mime-type>
</mime-info>
